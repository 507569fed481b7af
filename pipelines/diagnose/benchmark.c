// Makes the data for each timing, runs it and measures it.
#include "pipelines/diagnose/benchmark.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "kernels/devices.h"
#include "model/encoder.h"
#include "model/synthetic.h"

#define TIMING_SECONDS 0.3

// Everything that a timing holds.
struct bench {
    struct model *model;
    struct encoder *encoder;
    struct backend *backend; // the encoder's, or one of its own
    struct packed_batch *batch;
    float *data[2];
};

static enum status release(struct bench *bench, enum status status) {
    if (bench->backend && !bench->encoder)
        bench->backend->close(bench->backend);
    encoder_close(bench->encoder);
    model_close(bench->model);
    free(bench->batch);
    free(bench->data[0]);
    free(bench->data[1]);
    return status;
}

static enum status allocate(struct bench *bench, size_t first, size_t second, struct error *error) {
    if (sizeof(float) * (first + second) > system_available_memory())
        return FAIL_NO_MEMORY(error);
    bench->data[0] = malloc(sizeof(float) * first);
    bench->data[1] = malloc(sizeof(float) * second);
    return bench->batch && bench->data[0] && bench->data[1] ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status load(struct bench *bench, struct backend_config config, struct error *error) {
    encoder_close(bench->encoder);
    bench->encoder = NULL;
    bench->backend = NULL;
    TRY(encoder_open(bench->model, config, bench->model->description.layers, &bench->encoder, error));
    bench->backend = encoder_backend(bench->encoder);
    return STATUS_OK;
}

struct comparison {
    double products, ours, theirs, differences, count;
};

static void compare(struct comparison *c, double ours, double theirs) {
    c->products += ours * theirs;
    c->ours += ours * ours;
    c->theirs += theirs * theirs;
    c->differences += (ours - theirs) * (ours - theirs);
    c->count++;
}

// The self-test

static enum status compare_devices(struct bench *bench, struct backend_config config, int head_size,
                                   double *relative_error, struct error *error) {
    static const int32_t lengths[] = {3, 130, 700, 65};
    const struct model_description shape = synthetic_shape(head_size == 64 ? &ESMC : &ESM2, 2, 4, head_size);
    const size_t count = (size_t)(3 + 130 + 700 + 65) * shape.width;
    bench->batch = synthetic_batch(ESM2.tokenizer, lengths, 4, 4);
    TRY(allocate(bench, count, count, error));
    TRY(synthetic_model(&shape, &bench->model, error));
    const struct backend_config configs[] = {config, {.device = DEVICE_CPU, .kernels = "portable"}};
    for (int i = 0; i < 2; i++) {
        TRY(load(bench, configs[i], error));
        TRY(encoder_forward(bench->encoder, bench->batch, &(struct tap){shape.layers, {.tokens = bench->data[i]}}, 1,
                            NULL, error));
    }
    struct comparison c = {0};
    for (size_t i = 0; i < count; i++)
        compare(&c, bench->data[0][i], bench->data[1][i]);
    *relative_error = sqrt(c.differences / c.theirs);
    return STATUS_OK;
}

enum status self_test(struct backend_config config, int head_size, double *relative_error, struct error *error) {
    struct bench bench = {0};
    return release(&bench, compare_devices(&bench, config, head_size, relative_error, error));
}

// Timing

// One of these is set, or none for attention.
struct step {
    struct backend_norm *norm;
    struct backend_linear *linear;
    const struct tap *whole_model;
};

// Times one call to warm up and to choose how many to time together.
static enum status time_step(struct bench *bench, struct step step, double *seconds, struct error *error) {
    struct backend *b = bench->backend;
    for (int round = 0, repeats = 1; round < 3; round++) {
        const double started = system_seconds();
        for (int i = 0; i < repeats; i++) {
            if (step.whole_model)
                TRY(encoder_forward(bench->encoder, bench->batch, step.whole_model, 1, NULL, error));
            else if (step.norm)
                b->normalize(b, step.norm);
            else if (step.linear)
                b->project(b, NULL, step.linear);
            else
                b->attend(b);
        }
        TRY(b->finish(b, error));
        *seconds = (system_seconds() - started) / repeats;
        repeats = (int)fmin(ceil(TIMING_SECONDS / 2 / *seconds), 10000);
        if (*seconds > 5)
            break;
    }
    return STATUS_OK;
}

// Compares one query of the first head of the first sequence.
static void compare_row(const float *qkv, const float *out, int width, int size, int length, int row,
                        struct comparison *c) {
    double top = -INFINITY, sum = 0, expected[128] = {0};
    for (int key = 0; key < length; key++) {
        const float *q = qkv + (size_t)3 * row * width, *k = qkv + ((size_t)3 * key + 1) * width, *v = k + width;
        double score = 0;
        for (int i = 0; i < size; i++)
            score += (double)q[i] * k[i];
        const double shrink = exp2(top - fmax(top, score)), weight = exp2(score - fmax(top, score));
        top = fmax(top, score);
        sum = sum * shrink + weight;
        for (int i = 0; i < size; i++)
            expected[i] = expected[i] * shrink + weight * v[i];
    }
    for (int i = 0; i < size; i++)
        compare(c, out[(size_t)row * width + i], expected[i] / sum);
}

static enum status time_attention(struct bench *bench, struct backend_config config, int32_t length, int32_t sequences,
                                  struct attention_timing *timing, struct error *error) {
    const int size = config.layer.head_size;
    const size_t rows = (size_t)length * sequences, width = config.layer.width;
    bench->batch = synthetic_batch(ESM2.tokenizer, &length, 1, sequences);
    TRY(allocate(bench, 3 * rows * width, rows * width, error));
    TRY(devices_open(&config, &bench->backend, error));
    struct backend *b = bench->backend;
    float *qkv = bench->data[0], *out = bench->data[1];
    uint64_t seed = 3;
    for (size_t part = 0; part < 3 * rows; part++) // logits with a deviation of 2, as in real layers
        random_fill(&seed, qkv + part * width, width, 0, part % 3 ? 1 : (float)(2 * M_LOG2E / sqrt(size)));

    b->begin(b, bench->batch);
    b->write(b, SLOT_QKV, qkv);
    b->read(b, SLOT_QKV, qkv); // as rounded
    TRY(time_step(bench, (struct step){0}, &timing->seconds, error));
    b->read(b, SLOT_CONTEXT, out);
    b->usage(b, &timing->usage);
    TRY(b->finish(b, error));

    struct comparison c = {0};
    for (int row = length - 1; row >= 0; row -= length / 64 + 1)
        compare_row(qkv, out, config.layer.width, size, length, row, &c);
    memcpy(timing->device, b->name, sizeof timing->device);
    timing->teraflops = 4e-12 * (double)rows * length * (double)width / timing->seconds;
    timing->relative_error = sqrt(c.differences / c.theirs);
    timing->cosine = c.products / sqrt(c.ours * c.theirs);
    timing->mean_squared_error = c.differences / c.count;
    return STATUS_OK;
}

enum status benchmark_attention(struct backend_config config, int32_t length, int32_t sequences,
                                struct attention_timing *timing, struct error *error) {
    struct bench bench = {0};
    *timing = (struct attention_timing){0};
    return release(&bench, time_attention(&bench, config, length, sequences, timing, error));
}

static enum status time_model(struct bench *bench, struct backend_config config, const struct model_description *shape,
                              int32_t length, int32_t tokens, struct model_timing *timing, struct error *error) {
    if (shape->family->positions == POSITIONS_LEARNED && length > shape->trained_tokens)
        return FAIL(error, STATUS_USAGE, "this model's positions end at --length %d", shape->trained_tokens);
    TRY(synthetic_model(shape, &bench->model, error));
    TRY(load(bench, config, error));
    struct backend *b = bench->backend;
    tokens = tokens ? tokens : b->batch_tokens(b);
    timing->sequences = tokens > length ? tokens / length : 1;
    bench->batch = synthetic_batch(shape->family->tokenizer, &length, 1, timing->sequences);
    TRY(allocate(bench, (size_t)timing->sequences * shape->width, 1, error));

    const struct layer_weights *weights = bench->model->layers;
    const struct tap tap = {shape->layers, {.pooled = {[POOL_MEAN] = bench->data[0]}}};
    const double width = shape->width, feed = 2 * width * shape->hidden,
                 up = feed * linear_parts(description_layer(shape), LINEAR_UP);
    struct backend_norm *norm = b->load_norm(b, &weights->attention_norm);
    const struct {
        const char *name;
        struct step step;
        double per_token;
    } steps[TIMED_STEPS] = {
        {"norm", {.norm = norm}, 0},
        {"qkv", {.linear = b->load_linear(b, &weights->qkv)}, 6 * width * width},
        {"attention", {0}, 4 * width * length},
        {"out", {.linear = b->load_linear(b, &weights->attention_out)}, 2 * width * width},
        {"up", {.linear = b->load_linear(b, &weights->up)}, up},
        {"down", {.linear = b->load_linear(b, &weights->down)}, feed},
        {"model", {.whole_model = &tap}, shape->layers * (8 * width * width + 4 * width * length + up + feed)},
    };
    TRY(b->finish(b, error));
    TRY(encoder_forward(bench->encoder, bench->batch, &(struct tap){.layer = 1}, 1, NULL, error)); // fills STREAM
    for (int i = 0; i < TIMED_STEPS; i++) {
        if (!strcmp(steps[i].name, "up"))
            b->normalize(b, norm);
        TRY(time_step(bench, steps[i].step, &timing->steps[i].seconds, error));
        timing->steps[i].name = steps[i].name;
        timing->steps[i].teraflops = 1e-12 * steps[i].per_token * length * timing->sequences / timing->steps[i].seconds;
    }
    memcpy(timing->device, b->name, sizeof timing->device);
    timing->precision = b->precision;
    b->usage(b, &timing->usage);
    return b->finish(b, error);
}

enum status benchmark_model(struct backend_config config, const struct model_description *shape, int32_t length,
                            int32_t tokens, struct model_timing *timing, struct error *error) {
    struct bench bench = {0};
    *timing = (struct model_timing){0};
    return release(&bench, time_model(&bench, config, shape, length, tokens, timing, error));
}
