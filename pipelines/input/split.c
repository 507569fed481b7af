// Records are held back, and then dealt out heaviest first, each to the shard with the least work so far. Only the
// older half of what is held is dealt before the end, so the last deal always has light records to even things out.
#include "pipelines/input/split.h"

#include <stdlib.h>

#include "base/heap.h"

enum { HELD_BYTES = 32 << 20 };

struct dealer {
    struct split *split;
    struct reading *reading;
    ARRAY(struct assignment) held;
    size_t held_bytes;
    struct heap_item *loads; // each shard's work
    struct split_hash split_hash;
    double work;
};

bool shard_parse(const char *text, struct shard_choice *shard) {
    int64_t index, count;
    const char *slash = strchr(text, '/');
    if (!slash || !parse_integer(slash + 1, 1, MOST_SHARDS, &count) ||
        !parse_integer(phrase_format("%.*s", (int)(slash - text), text).text, 0, count - 1, &index))
        return false;
    *shard = (struct shard_choice){(int)index, (int)count, false};
    return true;
}

static int heavier_first(const void *a, const void *b) {
    const struct record *x = ((const struct assignment *)a)->record, *y = ((const struct assignment *)b)->record;
    return x->work != y->work ? (x->work < y->work) - (x->work > y->work)
                              : (x->ordinal > y->ordinal) - (x->ordinal < y->ordinal);
}

static int earlier_first(const void *a, const void *b) {
    const struct record *x = ((const struct assignment *)a)->record, *y = ((const struct assignment *)b)->record;
    return (x->ordinal > y->ordinal) - (x->ordinal < y->ordinal);
}

// `share` is how much of the input the work so far stands for.
static enum status open_shards(struct dealer *dealer, double share, struct error *error) {
    struct split *split = dealer->split;
    if (!split->shards && !(share > 0))
        return FAIL(error, STATUS_USAGE, "the size of a pipe is not known, so it needs ‹shards›");
    if (!split->shards)
        split->shards = (int)fmin(fmin(fmax(1, ceil(dealer->work / share / split->shard_work)), split->most),
                                  (double)dealer->split_hash.count / share);
    dealer->loads = calloc(split->shards, sizeof *dealer->loads);
    for (int i = 0; dealer->loads && i < split->shards; i++)
        dealer->loads[i].value = i;
    return dealer->loads ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status deal(struct dealer *dealer, size_t count, double share, struct error *error) {
    struct split *split = dealer->split;
    struct assignment *held = dealer->held.items;
    if (!dealer->loads)
        TRY(open_shards(dealer, share, error));
    if (!count)
        return split->deliver(split->context, held, 0, error);
    qsort(held, count, sizeof *held, heavier_first);
    for (size_t i = 0; i < count; i++) {
        const struct heap_item lightest = dealer->loads[0];
        held[i].shard = (int)lightest.value;
        heap_replace_top(dealer->loads, split->shards,
                         (struct heap_item){lightest.key + held[i].record->work, lightest.value});
        dealer->held_bytes -= record_bytes(held[i].record);
    }
    qsort(held, count, sizeof *held, earlier_first);
    TRY(split->deliver(split->context, held, count, error));
    for (size_t i = 0; i < count; i++)
        free(held[i].record);
    dealer->held.count -= count;
    memmove(held, held + count, dealer->held.count * sizeof *held);
    return STATUS_OK;
}

static enum status hold(void *context, struct record *record, struct error *error) {
    struct dealer *dealer = context;
    struct assignment *assignment = ARRAY_ADD(&dealer->held);
    if (!assignment) {
        free(record);
        return FAIL_NO_MEMORY(error);
    }
    assignment->record = record;
    record->ordinal = dealer->split_hash.count + 1;
    split_hash_add(&dealer->split_hash, record);
    dealer->work += record->work;
    dealer->held_bytes += record_bytes(record);
    return dealer->held_bytes < HELD_BYTES
               ? STATUS_OK
               : deal(dealer, (dealer->held.count + 1) / 2, dealer->reading->fraction, error);
}

static enum status deal_all(struct dealer *dealer, struct error *error) {
    struct split *split = dealer->split;
    const struct input_options *options = &dealer->reading->options;
    for (int i = 0; i < options->count; i++) {
        char path[PATH_MAX];
        reading_source(options, i, path);
        if (!manifest_add(&split->manifest, path))
            return FAIL_NO_MEMORY(error);
    }
    for (int i = 0; i < options->count; i++)
        TRY(reading_run(dealer->reading, i, error));
    TRY(deal(dealer, dealer->held.count, 1, error));
    split->manifest.split = split_hash_name(&dealer->split_hash);
    split->heaviest_share = 1;
    for (int i = 0; i < split->shards && dealer->work > 0; i++)
        split->heaviest_share = fmax(split->heaviest_share, dealer->loads[i].key * split->shards / dealer->work);
    return STATUS_OK;
}

enum status split_run(struct split *split, struct reading *reading, struct error *error) {
    struct dealer dealer = {.split = split, .reading = reading};
    reading->take = hold;
    reading->context = &dealer;
    const enum status status = deal_all(&dealer, error);
    reading->context = NULL;
    for (size_t i = 0; i < dealer.held.count; i++)
        free(dealer.held.items[i].record);
    free(dealer.held.items);
    free(dealer.loads);
    return status;
}
