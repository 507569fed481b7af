// Decides between vectors, rows and means.
#include "pipelines/query/lookup.h"

#include <stdlib.h>

struct match {
    struct lookup *lookup;
    struct selection selection;
    struct vector_kind kind;
    float *mean; // given for the first record alone, and then NULL
};

static enum status deliver(void *context, const struct entry *whole, struct error *error) {
    struct match *match = context;
    struct lookup *lookup = match->lookup;
    const struct selection *selection = &match->selection;
    struct entry entry = *whole;
    if (selection->is_part && (lookup->mean || !match->kind.pooling)) {
        entry.is_region = true;
        entry.start = lookup->mean || selection->from > entry.start ? selection->from : entry.start;
        entry.stop = lookup->mean || selection->to < entry.stop ? selection->to : entry.stop;
    } else if (lookup->mean && selection->are_regions) {
        entry.stop = selection->last_stop;
    }
    if (lookup->mean && !match->mean)
        return STATUS_OK;
    if (lookup->mean)
        TRY(lookup->take_rows(
            lookup->context, &entry,
            (struct rows){match->mean, 1, entry.start, entry.stop - entry.start + 1, match->kind.width}, error));
    else
        TRY(store_read_rows(lookup->collection->store, whole, match->kind, selection->from, selection->to,
                            lookup->take_rows, lookup->context, error));
    match->mean = NULL;
    lookup->records++;
    lookup->beyond += entry.beyond;
    return lookup->end_record ? lookup->end_record(lookup->context, &entry, error) : STATUS_OK;
}

static enum status plan(const struct lookup *lookup, const char *name, struct match *match, struct error *error) {
    const struct collection *c = lookup->collection;
    TRY(collection_select(c, name, &match->selection, error));
    match->kind = c->kind;
    if (!match->selection.is_part)
        return STATUS_OK;
    if (lookup->only_whole && (!match->selection.are_regions || !c->kind.pooling))
        return FAIL(error, STATUS_USAGE, "\"%.200s\" is a range, and this format holds whole records", name);
    if (!c->has_residues && !match->selection.are_regions)
        return FAIL(error, STATUS_USAGE, "a range like \"%.200s\" needs per-residue rows, and %s has none«embed rows»",
                    name, c->path);
    if (lookup->ranges_as_rows && c->has_residues)
        match->kind.pooling = NULL;
    if (match->kind.pooling && !lookup->mean && !match->selection.are_regions)
        return FAIL(error, STATUS_USAGE, "\"%.200s\" is a range«rows or mean»", name);
    return STATUS_OK;
}

enum status lookup_check(const struct lookup *lookup, const char *name, struct error *error) {
    struct match match = {0};
    const enum status status = plan(lookup, name, &match, error);
    text_free(&match.selection.key);
    return status;
}

enum status lookup_name(struct lookup *lookup, const char *name, struct error *error) {
    float *mean = malloc(sizeof *mean * lookup->collection->kind.width);
    struct match match = {.lookup = lookup, .mean = mean};
    enum status status = mean ? plan(lookup, name, &match, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK && lookup->mean)
        status = collection_mean(lookup->collection, &match.selection, mean, error);
    if (status == STATUS_OK)
        status = collection_visit(lookup->collection, &match.selection, deliver, &match, error);
    lookup->left_out += match.selection.without;
    text_free(&match.selection.key);
    free(mean);
    return status;
}

enum status lookup_all(struct lookup *lookup, struct error *error) {
    struct match match = {lookup, {.to = INT64_MAX / 2}, lookup->collection->kind, NULL};
    return store_scan(lookup->collection->store, deliver, &match, error);
}
