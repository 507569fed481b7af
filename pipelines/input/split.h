// Shares the records of all inputs out among shards, evenly by work, in one pass and in bounded memory. The same
// records and settings always give the same split.
#pragma once

#include "pipelines/input/reading.h"

enum { MOST_SHARDS = 100000 };

// Which part of the records a run takes. All zeros is all of them.
struct shard_choice {
    int index, count;
    bool planned; // the one input is a piece that holds just this shard
};

// Reads I/N.
bool shard_parse(const char *text, struct shard_choice *shard);

struct assignment {
    struct record *record;
    int shard;
};

struct split {
    // How many shards there are. If that is 0 at first, it becomes what gives each about `shard_work`, up to `most`.
    int shards, most;
    double shard_work;

    // Gets runs of records in input order, with their ordinals. It may take records over, and leaves NULL for those.
    enum status (*deliver)(void *context, struct assignment *assignments, size_t count, struct error *error);
    void *context;

    struct manifest manifest; // has its paths before any delivery; the caller frees it
    double heaviest_share;    // once it is done: the most work in a shard, against the mean
};

// Takes the reading's taker over.
enum status split_run(struct split *split, struct reading *reading, struct error *error);
