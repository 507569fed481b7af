// Finds the jobs of one database in the queue.
#pragma once

#include "pipelines/slurm/folder.h"

// A job, or a task of an array, that has not ended.
struct queued {
    enum job_kind kind;
    int64_t task;
    char state[32], reason[64];
};

// Starts zeroed.
struct survey {
    ARRAY(struct job) jobs; // each once
    ARRAY(struct queued) queue;
    const struct queued **tasks;       // for each shard, or NULL if it has none in the queue
    const struct queued *plan, *merge; // likewise
};

enum status survey_take(const struct folder *folder, struct survey *survey, struct error *error);
void survey_free(struct survey *survey);
