// Sends masked copies of a protein through the crew, and their rows through the head.
#include "pipelines/marginals.h"

#include <stdlib.h>

// Copy `n` predicts positions n, n + stride and so on. With one mask, only that row comes back from the device.
struct job {
    struct launch *launch;
    struct language_head *head;
    const struct marginals *marginals;
    int64_t stride, asked, done, copies;
};

void marginals_prepare(bool masked, int64_t stride, struct recipe *recipe) {
    struct outputs *outputs = &recipe->outputs;
    outputs->layer_count = outputs->pooling_count = 1;
    outputs->layers[0] = recipe->model.layers;
    outputs->poolings[0] = POOL_CLS;
    outputs->per_residue = !masked || stride;
}

static bool is_wanted(const struct job *job, int64_t position) {
    return !job->marginals->wanted || job->marginals->wanted[position];
}

static bool is_needed(const struct job *job, int64_t copy) {
    while (copy < job->marginals->protein->length && !is_wanted(job, copy))
        copy += job->stride;
    return copy < job->marginals->protein->length;
}

// It masks the unwanted positions too, so that a score does not depend on which others were asked for.
static enum status add_copy(const struct job *job, int64_t copy, struct error *error) {
    struct record *record = record_copy(job->marginals->protein);
    if (!record)
        return FAIL_NO_MEMORY(error);
    for (int64_t position = copy; job->marginals->masked && position < record->length; position += job->stride)
        ((char *)record->letters)[position] = MASK_LETTER;
    record->sequence = copy;
    record->pick = job->launch->recipe.outputs.per_residue ? 0 : (int32_t)copy + 1;
    return crew_add(job->launch->crew, record, error);
}

static enum status take_batch(struct job *job, const struct batch *batch, struct error *error) {
    const struct vocabulary *vocabulary = &job->launch->model->vocabulary;
    *error = batch->failure;
    TRY(error->status);
    for (int item = 0; item < batch->count; item++, job->done++) {
        const struct record *record = batch->items[item].record;
        if (batch->items[item].outcome.failed)
            return FAIL(error, STATUS_FAILED, "cannot score \"%.100s\": %s", record->id,
                        batch->items[item].outcome.note);
        for (int64_t position = record->sequence; position < record->length; position += job->stride) {
            if (!is_wanted(job, position))
                continue;
            const float *log_p = head_apply(job->head, record->pick ? batch_pooled(batch, 0, 0, item)
                                                                    : batch_letter_rows(batch, 0, item) +
                                                                          position * batch->model->width);
            for (const char *letter = PROTEIN.letters; *letter; letter++)
                job->marginals->log_p[position][*letter - 'A'] = log_p[vocabulary->letters[(int)*letter]];
            if (!isfinite(log_p[0]))
                return FAIL(error, STATUS_FAILED, "the head's result is not finite; the weights may be damaged");
        }
    }
    return STATUS_OK;
}

static enum status run(struct job *job, struct error *error) {
    struct crew *crew = job->launch->crew;
    const double started = system_seconds();
    for (int64_t next = 0; job->done < job->copies;) {
        for (; job->asked < job->copies && !crew_is_full(crew); next++) {
            if (is_needed(job, next) && ++job->asked)
                TRY(add_copy(job, next, error));
        }
        if (job->asked == job->copies)
            crew_flush(crew);
        struct batch *batch = crew_collect(crew, 0.1);
        const enum status status = batch ? take_batch(job, batch, error) : STATUS_OK;
        batch_free(batch);
        TRY(status);
        const double share = (double)job->done / (double)job->copies;
        job->launch->observer->progress(&(struct progress){
            job->marginals->protein->id, share, job->done ? (system_seconds() - started) * (1 / share - 1) : -1});
    }
    return STATUS_OK;
}

enum status marginals_compute(struct launch *launch, struct language_head *head, const struct marginals *marginals,
                              struct error *error) {
    const int64_t length = marginals->protein->length;
    struct job job = {launch, head, marginals,
                      .stride = !marginals->masked  ? 1
                                : marginals->stride ? marginals->stride
                                                    : length};
    for (int64_t copy = 0; copy < job.stride && copy < length; copy++)
        job.copies += is_needed(&job, copy);
    const enum status status = run(&job, error);
    launch->observer->progress(NULL);
    return status;
}
