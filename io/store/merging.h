// Moves a shard's contents into another database.
#ifndef FATSEQ_IO_STORE_MERGING_H
#define FATSEQ_IO_STORE_MERGING_H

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

enum status store_shard_next(struct shard_cursor *cursor, struct error *error);

// Makes `merged` the merge of this split, if it is new, and gives it the runs of all shards. It comes before its own
// run.
enum status store_begin_merge(struct store *merged, const struct settings *settings, const struct manifest *manifest,
                              struct shard_cursor *shards, int count, struct error *error);

// Copies the result of the cursor's record, and adds it to the merge's checksum.
enum status store_copy_result(struct store *merged, int64_t sequence, const struct shard_cursor *cursor,
                              struct error *error);

// Saves that checksum. It has to come before each commit.
enum status store_save_checksum(struct store *merged, struct error *error);

// Reads a merged database whole, and checks its structure and that its vectors are those that were copied.
enum status store_verify_merge(struct store *merged, bool (*stop_requested)(void), struct error *error);

#endif
