// All the finished shards of one split, open for reading.
#ifndef FATSEQ_PIPELINES_SHARD_SET_H
#define FATSEQ_PIPELINES_SHARD_SET_H

#include "io/store/merging.h"

// Starts zeroed.
struct shard_set {
    int count;
    struct shard_cursor *shards; // by their number
    const char **paths;
    struct settings settings; // without the shard's number
    struct manifest manifest;
    double bytes;
};

// Refuses shards that are missing, unfinished, repeated or mismatched, by name. The paths must outlive the set.
enum status shard_set_open(char *const *paths, int count, struct shard_set *set, struct error *error);

void shard_set_close(struct shard_set *set);

#endif
