// Moves the contents of a shard, or of a whole database, into another.
#pragma once

#include "base/repeats.h"
#include "io/store/store.h"

// Fills the split of a finished shard or of a merge, and a shard's paths.
enum status store_read_manifest(struct store *store, struct manifest *manifest, struct error *error);

// Checks a shard's records, and adds the sequence of each to `repeats`. *first is the first ordinal, or 0 if it has
// none.
enum status store_shard_survey(struct store *shard, struct repeats *repeats, int64_t *first, struct error *error);

// Adds records and their results to a parcel, which another thread can then unpack: the one with ordinal *next, and
// those after it that fit in `room` bytes. *next moves on, to 0 after the last. `repeats` has surveyed every shard, and
// `first_run` is from store_begin_merge.
enum status store_shard_pack(struct store *shard, int64_t first_run, const struct repeats *repeats, size_t room,
                             int64_t *next, struct text *parcel, struct error *error);

// Reads the record at `at` in a parcel, and gives the bytes that it takes there. The record has no letters.
size_t parcel_peek(const char *at, struct record *record);

// Adds the record at *at in a parcel to `merged`, with its result if that is new. `before` is
// called first, and may begin an input. *at moves on to the next.
enum status store_merge_unpack(struct store *merged, const char **at,
                               enum status (*before)(void *context, const struct record *record, struct error *error),
                               void *context, struct error *error);

// Mixes into *hash what tells a whole database from others: its inputs and its runs.
enum status store_hash_contents(struct store *store, uint64_t *hash, struct error *error);

struct joining {
    int64_t first_run;                                               // from store_begin_merge
    enum status (*after_record)(void *context, struct error *error); // may commit
    void *context;
};

// Adds the inputs of a whole database that `merged` lacks, and any results that it lacks for the others.
enum status store_join(struct store *merged, struct store *from, const struct joining *joining, struct error *error);

// Starts writing to the disk what would otherwise wait for the next commit. Any thread may call it.
void store_start_flush(const struct store *store);

// Makes `merged` the merge of this split, if it is new, and gives it the runs of all shards. It comes before its own
// run. It fills in what each shard's run 0 would be there.
enum status store_begin_merge(struct store *merged, const struct settings *settings, const struct manifest *manifest,
                              const char *const *shards, int count, int64_t *first_runs, struct error *error);
