// The worker threads, and the batches that go to them.
#include "pipelines/engine/engine.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/queue.h"
#include "pipelines/engine/worker.h"

#define LARGEST_RESULT (256 << 20) // bytes of per-residue rows in a batch
#define LARGEST_POOLED_RESULT (64 << 20)
enum { MOST_SEQUENCES = 16384, LONG_SEQUENCE = 16384, QUEUE_SLACK = 3 };

struct worker {
    struct engine *engine;
    pthread_t thread;
    struct computer computer;
    struct error failure; // of loading
    int32_t batch_tokens;
};

// The queues hold all that can be out at once, so pushing never waits.
struct engine {
    const struct observer *observer;
    const struct run_config *config;
    int32_t batch_tokens;
    struct batch *open; // being filled
    struct queue *loaded, *waiting, *finished;
    atomic_bool cancelled;
    int out, count;
    struct worker workers[MOST_DEVICES];
};

static bool should_stop(void *context) {
    const struct engine *engine = context;
    return engine->cancelled || engine->observer->stop_requested();
}

static void *work(void *context) {
    struct worker *worker = context;
    struct computer *computer = &worker->computer;
    struct engine *engine = worker->engine;
    if (encoder_open(computer->model, computer->config, computer->depth, &computer->encoder, &worker->failure) ==
        STATUS_OK)
        worker->batch_tokens = encoder_backend(computer->encoder)->batch_tokens(encoder_backend(computer->encoder));
    if (!queue_push(engine->loaded, worker) || !computer->encoder)
        return NULL;
    for (struct batch *batch; (batch = queue_pop(engine->waiting, -1));) {
        batch->failure.status =
            should_stop(engine)
                ? FAIL(&batch->failure, STATUS_STOPPED, "stopped")
                : model_vouch(computer->model, compute_batch(computer, batch, &batch->failure), &batch->failure);
        if (!queue_push(engine->finished, batch))
            batch_free(batch);
    }
    return NULL;
}

static int enough(int workers) {
    return 2 * workers + 1;
}

enum status engine_start(const struct model *model, const struct run_config *config, const struct device_list *devices,
                         const struct device_options *options, const struct observer *observer, struct engine **started,
                         struct error *error) {
    struct engine *engine = *started = calloc(1, sizeof *engine);
    if (!engine)
        return FAIL_NO_MEMORY(error);
    const struct outputs *outputs = &config->outputs;
    engine->observer = observer;
    engine->config = config;
    engine->batch_tokens = options->batch_tokens;
    engine->loaded = queue_create(devices->count);
    engine->waiting = queue_create(enough(devices->count) + QUEUE_SLACK);
    engine->finished = queue_create(enough(devices->count) + QUEUE_SLACK);
    for (; engine->loaded && engine->waiting && engine->finished && engine->count < devices->count; engine->count++) {
        struct worker *worker = &engine->workers[engine->count];
        const struct backend_config backend = {.precision = outputs->precision,
                                               .device = devices->devices[engine->count],
                                               .threads = options->threads,
                                               .attention = outputs->attention,
                                               .kernels = system_variable("FATSEQ_KERNELS"),
                                               .softmax = system_variable("FATSEQ_SOFTMAX"),
                                               .interrupt = {should_stop, engine}};
        *worker = (struct worker){.engine = engine,
                                  .computer = {.model = model, .config = backend, .depth = outputs_depth(outputs)}};
        if (pthread_create(&worker->thread, NULL, work, worker) != 0)
            break;
    }
    return engine->count == devices->count ? STATUS_OK : FAIL(error, STATUS_NO_MEMORY, "cannot start a thread");
}

enum status engine_await(struct engine *engine, struct engine_description *description, struct error *error) {
    int32_t suited = INT32_MAX;
    *description = (struct engine_description){0};
    for (int i = 0; i < engine->count; i++) {
        const struct worker *worker = queue_pop(engine->loaded, -1);
        if (!worker->computer.encoder) {
            *error = worker->failure;
            return error->status;
        }
        const struct backend *backend = encoder_backend(worker->computer.encoder);
        const size_t used = strlen(description->devices); // a list that is too long is cut
        (void)snprintf(description->devices + used, sizeof description->devices - used, "%s%s", i ? ", " : "",
                       backend->name);
        description->precision = backend->precision;
        suited = worker->batch_tokens < suited ? worker->batch_tokens : suited;
    }
    engine->batch_tokens = engine->batch_tokens ? engine->batch_tokens : suited;
    for (int i = 0; i < engine->count; i++)
        engine->workers[i].computer.token_limit = engine->batch_tokens;
    return STATUS_OK;
}

bool engine_is_full(const struct engine *engine) {
    return engine->out >= enough(engine->count);
}

bool engine_is_idle(const struct engine *engine) {
    return engine->out == 0;
}

static void submit(struct engine *engine, struct batch **batch) {
    if (*batch)
        engine->out += queue_push(engine->waiting, *batch);
    *batch = NULL;
}

static bool has_room(const struct engine *engine, const struct batch *batch, const struct batch_item *item) {
    return batch->load + item->load <= engine->batch_tokens && batch->count < MOST_SEQUENCES &&
           batch_result_bytes(batch, batch->count + 1, batch->row_count + item->rows) <=
               (batch->row_count ? LARGEST_RESULT : LARGEST_POOLED_RESULT);
}

// A long sequence fills a device by itself, and alone its time is measured and not shared out.
enum status engine_add(struct engine *engine, struct record *record, int32_t *picks, int32_t pick_count,
                       struct error *error) {
    const struct batch_item item = batch_measure(engine->config, record, picks, pick_count);
    const int32_t special = engine->config->model.trained_tokens - description_span(&engine->config->model);
    const bool is_long = !picks && record->tokens + special >= LONG_SEQUENCE;
    struct batch *alone = NULL, **batch = is_long || item.load >= engine->batch_tokens ? &alone : &engine->open;
    if (*batch && !has_room(engine, *batch, &item))
        submit(engine, batch);
    *batch = *batch ? *batch : batch_create(engine->config);
    if (!*batch || !batch_add(*batch, item)) {
        if (*batch && !(*batch)->count) {
            batch_free(*batch);
            *batch = NULL;
        }
        free(record);
        free(picks);
        return FAIL_NO_MEMORY(error);
    }
    submit(engine, &alone);
    return STATUS_OK;
}

void engine_flush(struct engine *engine) {
    submit(engine, &engine->open);
}

double engine_work(const struct engine *engine) {
    double work = 0;
    for (int i = 0; i < engine->count; i++)
        work += engine->workers[i].computer.work;
    return work;
}

struct batch *engine_collect(struct engine *engine, double seconds) {
    struct batch *batch = queue_pop(engine->finished, seconds);
    engine->out -= batch != NULL;
    return batch;
}

void engine_cancel(struct engine *engine) {
    engine->cancelled = true;
}

struct backend_usage engine_usage(struct engine *engine) {
    struct backend_usage all = {0};
    for (int i = 0; i < engine->count; i++) {
        struct backend *backend = encoder_backend(engine->workers[i].computer.encoder);
        struct backend_usage one = {0};
        backend->usage(backend, &one);
        all.peak_memory = one.peak_memory > all.peak_memory ? one.peak_memory : all.peak_memory;
        all.anchored_share += one.anchored_share / engine->count;
        all.online_share += one.online_share / engine->count;
    }
    return all;
}

static void release_batch(void *batch) {
    batch_free(batch);
}

static void release_nothing(void *worker) {
    (void)worker;
}

void engine_close(struct engine *engine) {
    if (!engine)
        return;
    engine_cancel(engine);
    if (engine->waiting)
        queue_close(engine->waiting);
    for (int i = 0; i < engine->count; i++) {
        (void)pthread_join(engine->workers[i].thread, NULL); // cannot fail for a thread of ours
        encoder_close(engine->workers[i].computer.encoder);
        encoder_close(engine->workers[i].computer.careful);
    }
    batch_free(engine->open);
    queue_destroy(engine->loaded, release_nothing);
    queue_destroy(engine->waiting, release_batch);
    queue_destroy(engine->finished, release_batch);
    free(engine);
}
