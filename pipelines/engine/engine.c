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
    struct crew *crew;
    pthread_t thread;
    struct computer computer;
    struct error failure; // of loading
    int32_t batch_tokens;
};

// The queues hold all that can be out at once, so pushing never waits.
struct crew {
    const struct observer *observer;
    const struct recipe *recipe;
    int32_t batch_tokens;
    struct batch *open; // being filled
    struct queue *loaded, *waiting, *finished;
    atomic_bool cancelled;
    int out, count;
    struct worker workers[MOST_DEVICES];
};

static bool should_stop(void *context) {
    const struct crew *crew = context;
    return crew->cancelled || crew->observer->stop_requested();
}

static void *work(void *context) {
    struct worker *worker = context;
    struct computer *computer = &worker->computer;
    struct crew *crew = worker->crew;
    if (encoder_open(computer->model, computer->config, computer->depth, &computer->encoder, &worker->failure) ==
        STATUS_OK)
        worker->batch_tokens = encoder_backend(computer->encoder)->batch_tokens(encoder_backend(computer->encoder));
    if (!queue_push(crew->loaded, worker) || !computer->encoder)
        return NULL;
    for (struct batch *batch; (batch = queue_pop(crew->waiting, -1));) {
        batch->failure.status =
            should_stop(crew)
                ? FAIL(&batch->failure, STATUS_STOPPED, "stopped")
                : model_vouch(computer->model, compute_batch(computer, batch, &batch->failure), &batch->failure);
        if (!queue_push(crew->finished, batch))
            batch_free(batch);
    }
    return NULL;
}

static int enough(int workers) {
    return 2 * workers + 1;
}

enum status crew_start(const struct model *model, const struct recipe *recipe, const struct device_list *devices,
                       const struct device_options *options, const struct observer *observer, struct crew **started,
                       struct error *error) {
    struct crew *crew = *started = calloc(1, sizeof *crew);
    if (!crew)
        return FAIL_NO_MEMORY(error);
    const struct outputs *outputs = &recipe->outputs;
    crew->observer = observer;
    crew->recipe = recipe;
    crew->batch_tokens = options->batch_tokens;
    crew->loaded = queue_create(devices->count);
    crew->waiting = queue_create(enough(devices->count) + QUEUE_SLACK);
    crew->finished = queue_create(enough(devices->count) + QUEUE_SLACK);
    for (; crew->loaded && crew->waiting && crew->finished && crew->count < devices->count; crew->count++) {
        struct worker *worker = &crew->workers[crew->count];
        const struct backend_config config = {.precision = outputs->precision,
                                              .device = devices->devices[crew->count],
                                              .threads = options->threads,
                                              .attention = outputs->attention,
                                              .kernels = system_variable("FATSEQ_KERNELS"),
                                              .softmax = system_variable("FATSEQ_SOFTMAX"),
                                              .interrupt = {should_stop, crew}};
        *worker = (struct worker){.crew = crew,
                                  .computer = {.model = model, .config = config, .depth = outputs_depth(outputs)}};
        if (pthread_create(&worker->thread, NULL, work, worker) != 0)
            break;
    }
    return crew->count == devices->count ? STATUS_OK : FAIL(error, STATUS_NO_MEMORY, "cannot start a thread");
}

enum status crew_await(struct crew *crew, struct crew_description *description, struct error *error) {
    int32_t suited = INT32_MAX;
    *description = (struct crew_description){0};
    for (int i = 0; i < crew->count; i++) {
        const struct worker *worker = queue_pop(crew->loaded, -1);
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
    crew->batch_tokens = crew->batch_tokens ? crew->batch_tokens : suited;
    for (int i = 0; i < crew->count; i++)
        crew->workers[i].computer.token_limit = crew->batch_tokens;
    return STATUS_OK;
}

bool crew_is_full(const struct crew *crew) {
    return crew->out >= enough(crew->count);
}

bool crew_is_idle(const struct crew *crew) {
    return crew->out == 0;
}

static void submit(struct crew *crew, struct batch **batch) {
    if (*batch)
        crew->out += queue_push(crew->waiting, *batch);
    *batch = NULL;
}

static bool has_room(const struct crew *crew, const struct batch *batch, const struct batch_item *item) {
    return batch->load + item->load <= crew->batch_tokens && batch->count < MOST_SEQUENCES &&
           batch_result_bytes(batch, batch->count + 1, batch->row_count + item->rows) <=
               (batch->row_count ? LARGEST_RESULT : LARGEST_POOLED_RESULT);
}

// A long sequence fills a device by itself, and alone its time is measured and not shared out.
enum status crew_add(struct crew *crew, struct record *record, int32_t *picks, int32_t pick_count,
                     struct error *error) {
    const struct batch_item item = batch_measure(crew->recipe, record, picks, pick_count);
    const int32_t special = crew->recipe->model.trained_tokens - description_span(&crew->recipe->model);
    const bool is_long = !picks && record->tokens + special >= LONG_SEQUENCE;
    struct batch *alone = NULL, **batch = is_long || item.load >= crew->batch_tokens ? &alone : &crew->open;
    if (*batch && !has_room(crew, *batch, &item))
        submit(crew, batch);
    *batch = *batch ? *batch : batch_create(crew->recipe);
    if (!*batch || !batch_add(*batch, item)) {
        if (*batch && !(*batch)->count) {
            batch_free(*batch);
            *batch = NULL;
        }
        free(record);
        free(picks);
        return FAIL_NO_MEMORY(error);
    }
    submit(crew, &alone);
    return STATUS_OK;
}

void crew_flush(struct crew *crew) {
    submit(crew, &crew->open);
}

double crew_work(const struct crew *crew) {
    double work = 0;
    for (int i = 0; i < crew->count; i++)
        work += crew->workers[i].computer.work;
    return work;
}

struct batch *crew_collect(struct crew *crew, double seconds) {
    struct batch *batch = queue_pop(crew->finished, seconds);
    crew->out -= batch != NULL;
    return batch;
}

void crew_cancel(struct crew *crew) {
    crew->cancelled = true;
}

struct backend_usage crew_usage(struct crew *crew) {
    struct backend_usage all = {0};
    for (int i = 0; i < crew->count; i++) {
        struct backend *backend = encoder_backend(crew->workers[i].computer.encoder);
        struct backend_usage one = {0};
        backend->usage(backend, &one);
        all.peak_memory = one.peak_memory > all.peak_memory ? one.peak_memory : all.peak_memory;
        all.anchored_share += one.anchored_share / crew->count;
        all.online_share += one.online_share / crew->count;
    }
    return all;
}

static void release_batch(void *batch) {
    batch_free(batch);
}

static void release_nothing(void *worker) {
    (void)worker;
}

void crew_close(struct crew *crew) {
    if (!crew)
        return;
    crew_cancel(crew);
    if (crew->waiting)
        queue_close(crew->waiting);
    for (int i = 0; i < crew->count; i++) {
        (void)pthread_join(crew->workers[i].thread, NULL); // cannot fail for a thread of ours
        encoder_close(crew->workers[i].computer.encoder);
        encoder_close(crew->workers[i].computer.careful);
    }
    batch_free(crew->open);
    queue_destroy(crew->loaded, release_nothing);
    queue_destroy(crew->waiting, release_batch);
    queue_destroy(crew->finished, release_batch);
    free(crew);
}
