// A whole model goes through the engine, as real sequences do. Single steps go straight to a back end.
#include "pipelines/diagnose/benchmark.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "kernels/devices.h"
#include "model/encoder.h"
#include "model/synthetic.h"
#include "pipelines/engine/engine.h"

#define TIMING_SECONDS 0.3

// Everything that a benchmark holds.
struct bench {
    struct model *model;
    struct engine *engine;
    struct encoder *encoder;
    struct backend *backend; // the encoder's, or one of its own
    struct packed_batch *batch;
    float *data[2];
    float *next_row; // where the engine's rows go, if it gives any
    double seconds;  // that its workers have measured
};

static enum status release(struct bench *bench, enum status status) {
    if (bench->backend && !bench->encoder)
        bench->backend->close(bench->backend);
    encoder_close(bench->encoder);
    engine_close(bench->engine);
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
    return bench->data[0] && bench->data[1] ? STATUS_OK : FAIL_NO_MEMORY(error);
}

// It takes every sequence whole, and gives the last layer's rows or their mean.
static enum status start_engine(struct bench *bench, struct backend_config config, int32_t tokens, bool rows,
                                struct error *error) {
    const struct outputs outputs = {1,
                                    {bench->model->description.layers},
                                    !rows,
                                    {POOL_MEAN},
                                    rows,
                                    .precision = config.precision,
                                    .context = {.kind = CONTEXT_FULL}};
    engine_close(bench->engine);
    TRY(engine_start(bench->model, &outputs, &(struct engine_options){{1, {config.device}, ""}, tokens, config},
                     &bench->engine, error));
    return engine_await(bench->engine, &(struct engine_description){0}, error);
}

// A note means that the device has failed, even if the engine has made up for that in fp32.
static enum status take_result(void *context, const struct result *result, struct error *error) {
    struct bench *bench = context;
    const size_t count = result->sequence.tokens * bench->model->description.width;
    if (result->note)
        return FAIL(error, STATUS_FAILED, "%s", result->note);
    bench->seconds += result->seconds;
    if (bench->next_row)
        bench->next_row = mempcpy(bench->next_row, result_rows(result, 0), sizeof(float) * count);
    return STATUS_OK;
}

// Runs random sequences, whose numbers of tokens, special ones included, go round the `kinds` lengths given.
static enum status run_engine(struct bench *bench, const int32_t *lengths, int kinds, int32_t sequences,
                              struct error *error) {
    const struct tokenizer *tokenizer = bench->model->description.family->tokenizer;
    const char *common = tokenizer->alphabet->common;
    const struct receiver receiver = {take_result, .context = bench};
    uint64_t seed = 2;
    for (int32_t i = 0; i < sequences; i++) {
        const int64_t tokens = lengths[i % kinds] - tokenizer->lead - tokenizer->trail,
                      length = tokens * tokenizer->widest;
        char *letters = malloc(length);
        if (!letters)
            return FAIL_NO_MEMORY(error);
        for (int64_t at = 0; at < length; at++)
            letters[at] = common[random_next(&seed) % strlen(common)];
        TRY(engine_put(bench->engine, (struct sequence){letters, length, tokens, .owner = letters}, &receiver, error));
    }
    return engine_drain(bench->engine, &receiver, error);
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
    const size_t count = (size_t)(3 + 130 + 700 + 65 - 4 * 2) * shape.width;
    TRY(allocate(bench, count, count, error));
    TRY(synthetic_model(&shape, &bench->model, error));
    const struct backend_config configs[] = {config, {.device = DEVICE_CPU, .kernels = "portable"}};
    for (int i = 0; i < 2; i++) {
        bench->next_row = bench->data[i];
        TRY(start_engine(bench, configs[i], 1024, true, error));
        TRY(run_engine(bench, lengths, 4, 4, error));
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

// A norm, a linear layer, the whole model, or with none of these attention.
struct step {
    struct backend_norm *norm;
    struct backend_linear *linear;
    int32_t length, sequences; // for the whole model
};

// Times one call to warm up and to choose how many to time together.
static enum status time_step(struct bench *bench, struct step step, double *seconds, struct error *error) {
    struct backend *b = bench->backend;
    for (int round = 0, repeats = 1; round < 3; round++) {
        const double started = system_seconds();
        bench->seconds = 0;
        for (int i = 0; i < repeats; i++) {
            if (step.sequences)
                TRY(run_engine(bench, &step.length, 1, step.sequences, error));
            else if (step.norm)
                b->normalize(b, step.norm);
            else if (step.linear)
                b->project(b, NULL, step.linear);
            else
                b->attend(b);
        }
        if (!step.sequences)
            TRY(b->finish(b, error));
        *seconds = (step.sequences ? bench->seconds : system_seconds() - started) / repeats;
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
    TRY(bench->batch ? allocate(bench, 3 * rows * width, rows * width, error) : FAIL_NO_MEMORY(error));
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
    TRY(synthetic_model(shape, &bench->model, error));
    TRY(encoder_open(bench->model, config, shape->layers, &bench->encoder, error));
    struct backend *b = bench->backend = encoder_backend(bench->encoder);
    memcpy(timing->device, b->name, sizeof timing->device);
    timing->precision = b->precision;
    tokens = tokens ? tokens : b->batch_tokens(b);
    timing->sequences = tokens > length ? tokens / length : 1;
    bench->batch = synthetic_batch(shape->family->tokenizer, &length, 1, timing->sequences);
    if (!bench->batch)
        return FAIL_NO_MEMORY(error);

    const struct layer_weights *weights = bench->model->layers;
    const struct layer_shape layer = description_layer(shape);
    const double width = shape->width, inner = attention_width(layer), feed = 2 * width * shape->hidden,
                 up = feed * linear_parts(layer, LINEAR_UP);
    struct backend_norm *norm = b->load_norm(b, &weights->attention_norm);
    const struct {
        const char *name;
        struct step step;
        double per_token;
    } steps[TIMED_STEPS] = {
        {"norm", {.norm = norm}, 0},
        {"qkv", {.linear = b->load_linear(b, &weights->qkv)}, 6 * width * inner},
        {"attention", {0}, 4 * inner * length},
        {"out", {.linear = b->load_linear(b, &weights->attention_out)}, 2 * width * inner},
        {"up", {.linear = b->load_linear(b, &weights->up)}, up},
        {"down", {.linear = b->load_linear(b, &weights->down)}, feed},
        {"model",
         {.length = length, .sequences = timing->sequences},
         shape->layers * (8 * width * inner + 4 * inner * length + up + feed)},
    };
    TRY(b->finish(b, error));
    TRY(encoder_forward(bench->encoder, bench->batch, &(struct tap){.layer = 1}, 1, NULL, error)); // fills STREAM
    for (int i = 0; i < TIMED_STEPS; i++) {
        if (!strcmp(steps[i].name, "up"))
            b->normalize(b, norm);
        if (steps[i].step.sequences) { // the engine needs the device's memory
            encoder_close(bench->encoder);
            bench->encoder = NULL, bench->backend = NULL;
            TRY(start_engine(bench, config, length * timing->sequences, false, error));
        }
        TRY(time_step(bench, steps[i].step, &timing->steps[i].seconds, error));
        timing->steps[i].name = steps[i].name;
        timing->steps[i].teraflops = 1e-12 * steps[i].per_token * length * timing->sequences / timing->steps[i].seconds;
    }
    timing->usage = engine_usage(bench->engine);
    return STATUS_OK;
}

enum status benchmark_model(struct backend_config config, const struct model_description *shape, int32_t length,
                            int32_t tokens, struct model_timing *timing, struct error *error) {
    struct bench bench = {0};
    *timing = (struct model_timing){0};
    return release(&bench, time_model(&bench, config, shape, length, tokens, timing, error));
}
