// Sends masked copies of a protein through the engine, and their rows through the head.
#include "pipelines/score/marginals.h"

#include <stdlib.h>

// Copy `n` predicts positions n, n + stride and so on. Only the windows that hold a wanted one are run, and only those
// rows come back from the device.
struct scan {
    struct loaded_model *loaded;
    struct language_head *head;
    const struct marginals *marginals;
    int64_t stride, asked, done, copies;
    double work; // of the copies that have been asked for
};

void marginals_prepare(struct run_config *config) {
    struct outputs *outputs = &config->outputs;
    outputs->layer_count = 1;
    outputs->layers[0] = config->model.layers;
    outputs->pooling_count = 0;
    outputs->per_residue = true;
}

static bool is_wanted(const struct scan *scan, int64_t position) {
    return !scan->marginals->wanted || scan->marginals->wanted[position];
}

static bool is_needed(const struct scan *scan, int64_t copy) {
    while (copy < scan->marginals->protein->length && !is_wanted(scan, copy))
        copy += scan->stride;
    return copy < scan->marginals->protein->length;
}

// It masks the unwanted positions too, so that a score does not depend on which others were asked for.
static enum status add_copy(struct scan *scan, int64_t copy, struct error *error) {
    struct record *record = record_copy(scan->marginals->protein);
    int32_t *picks = malloc(sizeof *picks * (scan->marginals->protein->length / scan->stride + 1)), count = 0;
    if (!record || !picks) {
        free(record);
        free(picks);
        return FAIL_NO_MEMORY(error);
    }
    for (int64_t position = copy; position < record->length; position += scan->stride) {
        if (scan->marginals->masked)
            ((char *)record->letters)[position] = MASK_LETTER;
        if (is_wanted(scan, position))
            picks[count++] = (int32_t)position;
    }
    scan->work += batch_measure(&scan->loaded->config, record, picks, count).work;
    return engine_add(scan->loaded->engine, record, picks, count, error);
}

static enum status take_batch(struct scan *scan, const struct batch *batch, struct error *error) {
    const struct vocabulary *vocabulary = &scan->loaded->model->vocabulary;
    *error = batch->failure;
    TRY(error->status);
    for (int item = 0; item < batch->count; item++, scan->done++) {
        const struct record *record = batch->items[item].record;
        if (batch->items[item].outcome.failed)
            return FAIL(error, STATUS_FAILED, "cannot score \"%.100s\": %s", record->id,
                        batch->items[item].outcome.note);
        for (int32_t i = 0; i < batch->items[item].pick_count; i++) {
            const int32_t position = batch->items[item].picks[i];
            const float *log_p =
                head_apply(scan->head, batch_letter_rows(batch, 0, item) + (size_t)i * batch->model->width);
            for (const char *letter = PROTEIN.letters; *letter; letter++)
                scan->marginals->log_p[position][*letter - 'A'] = log_p[vocabulary->letters[(int)*letter]];
            if (!isfinite(log_p[0]))
                return FAIL(error, STATUS_FAILED, "the head's result is not finite; the weights may be damaged");
        }
    }
    return STATUS_OK;
}

static enum status run(struct scan *scan, struct error *error) {
    struct engine *engine = scan->loaded->engine;
    const double started = system_seconds(), work_before = engine_work(engine);
    for (int64_t next = 0; scan->done < scan->copies;) {
        for (; scan->asked < scan->copies && !engine_is_full(engine); next++) {
            if (is_needed(scan, next) && ++scan->asked)
                TRY(add_copy(scan, next, error));
        }
        if (scan->asked == scan->copies)
            engine_flush(engine);
        struct batch *batch = engine_collect(engine, 0.1);
        const enum status status = batch ? take_batch(scan, batch, error) : STATUS_OK;
        batch_free(batch);
        TRY(status);
        const double share =
            (engine_work(engine) - work_before) / scan->work * (double)scan->asked / (double)scan->copies;
        scan->loaded->observer->progress(&(struct progress){
            scan->marginals->protein->id, share, share > 0 ? (system_seconds() - started) * (1 / share - 1) : -1});
    }
    return STATUS_OK;
}

enum status marginals_compute(struct loaded_model *loaded, struct language_head *head,
                              const struct marginals *marginals, struct error *error) {
    const int64_t length = marginals->protein->length;
    struct scan scan = {loaded, head, marginals,
                        .stride = !marginals->masked  ? 1
                                  : marginals->stride ? marginals->stride
                                                      : length};
    for (int64_t copy = 0; copy < scan.stride && copy < length; copy++)
        scan.copies += is_needed(&scan, copy);
    const enum status status = run(&scan, error);
    loaded->observer->progress(NULL);
    return status;
}
