// The worker threads, and the batches that go to them.
#include "pipelines/crew.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/queue.h"
#include "pipelines/compute.h"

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
    struct batch *open[2]; // being filled: plain and composite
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
        batch->failure.status = should_stop(crew) ? FAIL(&batch->failure, STATUS_STOPPED, "stopped")
                                                  : compute_batch(computer, batch, &batch->failure);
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

// As many tokens as keep a batch's results small.
static int64_t tokens_with_room(const struct recipe *recipe) {
    const struct outputs *outputs = &recipe->outputs;
    const int64_t row = (int64_t)sizeof(float) * recipe->model.width * outputs->layer_count;
    return outputs->per_residue ? LARGEST_RESULT / row : 32 * (LARGEST_POOLED_RESULT / (row * outputs->pooling_count));
}

enum status crew_await(struct crew *crew, struct crew_description *description, struct error *error) {
    int64_t suited = tokens_with_room(crew->recipe);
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
    crew->batch_tokens = crew->batch_tokens ? crew->batch_tokens : (int32_t)suited;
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

// A long sequence fills a device by itself, and alone its time is measured and not shared out.
enum status crew_add(struct crew *crew, struct record *record, struct error *error) {
    const struct recipe *recipe = crew->recipe;
    const int64_t load = outputs_load(&recipe->outputs, &recipe->model, record->tokens);
    const bool composite =
        recipe->outputs.both_strands || outputs_windows(&recipe->outputs, &recipe->model, record->tokens) > 1;
    struct batch *alone = NULL,
                 **batch = load >= LONG_SEQUENCE || load >= crew->batch_tokens ? &alone : &crew->open[composite];
    if (*batch && ((*batch)->load + load > crew->batch_tokens || (*batch)->count == MOST_SEQUENCES))
        submit(crew, batch);
    *batch = *batch ? *batch : batch_create(recipe, composite);
    if (!*batch || !batch_add(*batch, record)) {
        batch_free(alone);
        free(record);
        return FAIL_NO_MEMORY(error);
    }
    submit(crew, &alone);
    return STATUS_OK;
}

void crew_flush(struct crew *crew) {
    submit(crew, &crew->open[0]);
    submit(crew, &crew->open[1]);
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
    batch_free(crew->open[0]);
    batch_free(crew->open[1]);
    queue_destroy(crew->loaded, release_nothing);
    queue_destroy(crew->waiting, release_batch);
    queue_destroy(crew->finished, release_batch);
    free(crew);
}
