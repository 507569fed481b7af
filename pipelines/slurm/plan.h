// Checks the input and writes each shard's piece of it, in one pass.
#pragma once

#include "pipelines/input/reading.h"
#include "pipelines/slurm/folder.h"

struct plan_options {
    struct input_options inputs;
    double shard_work; // with `most_shards`, sets the folder's number of shards if that is 0
    int most_shards;
    bool strict; // a skipped record is bad input
};

// Starts afresh. Also sets how long the merge may take.
enum status plan(struct folder *folder, const struct run_config *config, const struct plan_options *options,
                 const struct observer *observer, struct error *error);
