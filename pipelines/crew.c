// The worker threads.
#include "pipelines/crew.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/queue.h"
#include "pipelines/compute.h"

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

enum status crew_start(const struct model *model, const struct outputs *outputs, const struct device_list *devices,
                       int threads, const struct observer *observer, struct crew **started, struct error *error) {
    struct crew *crew = *started = calloc(1, sizeof *crew);
    if (!crew)
        return FAIL_NO_MEMORY(error);
    crew->observer = observer;
    crew->loaded = queue_create(devices->count);
    crew->waiting = queue_create(enough(devices->count) + 2);
    crew->finished = queue_create(enough(devices->count) + 2);
    for (; crew->loaded && crew->waiting && crew->finished && crew->count < devices->count; crew->count++) {
        struct worker *worker = &crew->workers[crew->count];
        const struct backend_config config = {.precision = outputs->precision,
                                              .device = devices->devices[crew->count],
                                              .threads = threads,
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
    *description = (struct crew_description){.batch_tokens = INT32_MAX};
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
        if (worker->batch_tokens < description->batch_tokens)
            description->batch_tokens = worker->batch_tokens;
    }
    return STATUS_OK;
}

bool crew_is_full(const struct crew *crew) {
    return crew->out >= enough(crew->count);
}

bool crew_is_idle(const struct crew *crew) {
    return crew->out == 0;
}

void crew_submit(struct crew *crew, struct batch *batch) {
    crew->out += queue_push(crew->waiting, batch);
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
    queue_destroy(crew->loaded, release_nothing);
    queue_destroy(crew->waiting, release_batch);
    queue_destroy(crew->finished, release_batch);
    free(crew);
}
