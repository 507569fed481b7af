// Sends masked copies of a protein through the crew, and their rows through the head.
#include "pipelines/score/marginals.h"

#include <stdlib.h>

// Copy `n` predicts positions n, n + stride and so on. Only the windows that hold a wanted one are run, and only those
// rows come back from the device.
struct job {
    struct launch *launch;
    struct language_head *head;
    const struct marginals *marginals;
    int64_t stride, asked, done, copies;
    double work; // of the copies that have been asked for
};

void marginals_prepare(struct recipe *recipe) {
    struct outputs *outputs = &recipe->outputs;
    outputs->layer_count = 1;
    outputs->layers[0] = recipe->model.layers;
    outputs->pooling_count = 0;
    outputs->per_residue = true;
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
static enum status add_copy(struct job *job, int64_t copy, struct error *error) {
    struct record *record = record_copy(job->marginals->protein);
    int32_t *picks = malloc(sizeof *picks * (job->marginals->protein->length / job->stride + 1)), count = 0;
    if (!record || !picks) {
        free(record);
        free(picks);
        return FAIL_NO_MEMORY(error);
    }
    for (int64_t position = copy; position < record->length; position += job->stride) {
        if (job->marginals->masked)
            ((char *)record->letters)[position] = MASK_LETTER;
        if (is_wanted(job, position))
            picks[count++] = (int32_t)position;
    }
    job->work += batch_measure(&job->launch->recipe, record, picks, count).work;
    return crew_add(job->launch->crew, record, picks, count, error);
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
        for (int32_t i = 0; i < batch->items[item].pick_count; i++) {
            const int32_t position = batch->items[item].picks[i];
            const float *log_p =
                head_apply(job->head, batch_letter_rows(batch, 0, item) + (size_t)i * batch->model->width);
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
    const double started = system_seconds(), work_before = crew_work(crew);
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
        const double share = (crew_work(crew) - work_before) / job->work * (double)job->asked / (double)job->copies;
        job->launch->observer->progress(&(struct progress){
            job->marginals->protein->id, share, share > 0 ? (system_seconds() - started) * (1 / share - 1) : -1});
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
