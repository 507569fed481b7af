// Moves a shard's contents into another database.
#ifndef FATSEQ_IO_STORE_MERGING_H
#define FATSEQ_IO_STORE_MERGING_H

#include "base/repeats.h"
#include "io/store.h"

// Fills the split of a finished shard or of a merge, and a shard's paths.
enum status store_read_manifest(struct store *store, struct manifest *manifest, struct error *error);

// Goes through a shard's records in input order. Starts zeroed, apart from the first.
struct shard_cursor {
    struct store *store;
    int64_t first_run; // what its run 0 would be in the merged database
    void *statement;
    bool ended;
    struct record record; // lasts until the next step; it has no letters
};

// Adds the sequence of each of a shard's records.
enum status store_shard_survey(struct store *shard, struct repeats *repeats, struct error *error);

enum status store_shard_next(struct shard_cursor *cursor, struct error *error);

// Adds the cursor's record and its result to a parcel, which another thread can then unpack. `repeats` has
// surveyed every shard.
enum status store_shard_pack(const struct shard_cursor *cursor, const struct repeats *repeats, struct text *parcel,
                             struct error *error);

// Adds the record at *at in a parcel to `merged`, with its result if that is new. `before` is
// called first, and may begin an input. *at moves on to the next.
enum status store_merge_unpack(struct store *merged, const char **at,
                               enum status (*before)(void *context, const struct record *record, struct error *error),
                               void *context, struct error *error);

// Starts writing to the disk what would otherwise wait for the next commit. Any thread may call it.
void store_start_flush(const struct store *store);

// Makes `merged` the merge of this split, if it is new, and gives it the runs of all shards. It comes before its own
// run.
enum status store_begin_merge(struct store *merged, const struct settings *settings, const struct manifest *manifest,
                              struct shard_cursor *shards, int count, struct error *error);

// Saves the checksum of the results so far. It has to come before each commit.
enum status store_save_checksum(struct store *merged, struct error *error);

// Reads a merged database back, and checks its records' structure and that its vectors are those that were copied.
enum status store_verify_merge(struct store *merged, bool (*stop_requested)(void), struct error *error);

#endif
