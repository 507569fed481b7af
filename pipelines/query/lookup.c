// Decides between vectors, rows and means.
#include "pipelines/query/lookup.h"

#include <stdlib.h>

struct job {
    struct fetch *fetch;
    struct selection selection;
    struct vector_kind kind;
    float *mean; // given for the first record alone, and then NULL
};

static enum status deliver(void *context, const struct entry *whole, struct error *error) {
    struct job *job = context;
    struct fetch *fetch = job->fetch;
    const struct selection *selection = &job->selection;
    struct entry entry = *whole;
    if (selection->is_part && (fetch->mean || !job->kind.pooling)) {
        entry.is_region = true;
        entry.start = fetch->mean || selection->from > entry.start ? selection->from : entry.start;
        entry.stop = fetch->mean || selection->to < entry.stop ? selection->to : entry.stop;
    } else if (fetch->mean && selection->are_regions) {
        entry.stop = selection->last_stop;
    }
    if (fetch->mean && !job->mean)
        return STATUS_OK;
    if (fetch->mean)
        TRY(fetch->take_rows(fetch->context, &entry,
                             (struct rows){job->mean, 1, entry.start, entry.stop - entry.start + 1, job->kind.width},
                             error));
    else
        TRY(store_read_rows(fetch->collection->store, whole, job->kind, selection->from, selection->to,
                            fetch->take_rows, fetch->context, error));
    job->mean = NULL;
    fetch->records++;
    fetch->beyond += entry.beyond;
    return fetch->end_record ? fetch->end_record(fetch->context, &entry, error) : STATUS_OK;
}

static enum status plan(const struct fetch *fetch, const char *name, struct job *job, struct error *error) {
    const struct collection *c = fetch->collection;
    TRY(collection_select(c, name, &job->selection, error));
    job->kind = c->kind;
    if (!job->selection.is_part)
        return STATUS_OK;
    if (!c->has_residues && !job->selection.are_regions)
        return FAIL(
            error, STATUS_USAGE,
            "a range like \"%.200s\" needs per-residue rows, and %s has none; embed into a new file with --per-residue",
            name, c->path);
    if (fetch->ranges_as_rows && c->has_residues)
        job->kind.pooling = NULL;
    if (job->kind.pooling && !fetch->mean && !job->selection.are_regions)
        return FAIL(error, STATUS_USAGE,
                    "\"%.200s\" is a range; pass --per-residue for its rows, or --mean for their mean", name);
    return STATUS_OK;
}

enum status fetch_check(const struct fetch *fetch, const char *name, struct error *error) {
    struct job job = {0};
    const enum status status = plan(fetch, name, &job, error);
    text_free(&job.selection.key);
    return status;
}

enum status fetch_name(struct fetch *fetch, const char *name, struct error *error) {
    float *mean = malloc(sizeof *mean * fetch->collection->kind.width);
    struct job job = {.fetch = fetch, .mean = mean};
    enum status status = mean ? plan(fetch, name, &job, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK && fetch->mean)
        status = collection_mean(fetch->collection, &job.selection, mean, error);
    if (status == STATUS_OK)
        status = collection_visit(fetch->collection, &job.selection, deliver, &job, error);
    fetch->left_out += job.selection.without;
    text_free(&job.selection.key);
    free(mean);
    return status;
}

enum status fetch_all(struct fetch *fetch, struct error *error) {
    struct job job = {fetch, {.to = INT64_MAX / 2}, fetch->collection->kind, NULL};
    return store_scan(fetch->collection->store, deliver, &job, error);
}
