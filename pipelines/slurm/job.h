// What runs inside the jobs.
#pragma once

#include "pipelines/embed/embed.h"
#include "pipelines/slurm/folder.h"

// Says that the job is running, and gives an observer that also publishes its progress. A process has one job.
enum status job_begin(struct file_name state, const struct observer *observer, const struct observer **publishing,
                      struct error *error);

// Publishes how the job's work ended, and requeues it if a signal stopped it. Gives the status to go on with.
enum status job_end(const struct folder *folder, enum status status, struct error *error);

// The options that embed the shard of this task of the array, on what Slurm gave it. They point into `files`.
struct task_files {
    struct file_name piece, database, state;
    char *inputs[1];
};

enum status job_prepare_task(const struct folder *folder, struct task_files *files, struct embed_options *options,
                             struct error *error);

enum status job_merge(const struct folder *folder, const char *command, const struct observer *observer,
                      struct store_counts *counts, struct error *error);

// Removes the pieces and the shards, once the merge is done.
void job_tidy(const struct folder *folder);
