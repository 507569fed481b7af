// Slurm's own commands.
#ifndef FATSEQ_IO_SLURM_H
#define FATSEQ_IO_SLURM_H

#include "io/process.h"

// How many tasks an array may have.
enum status slurm_array_limit(int *limit, struct error *error);

// Runs sbatch with these words, which it frees. `job` gets "ID", or "ID;CLUSTER"; if it is NULL, nothing is submitted,
// and sbatch only says whether it would accept the options. Without `gpus`, variables that ask for some are kept from
// sbatch.
enum status slurm_submit(struct words *words, bool gpus, struct phrase *job, struct error *error);

// A job, or a task of an array, that has not ended.
struct queued {
    int64_t job, task; // `task` is -1 outside an array
    char state[32], reason[64];
};

struct slurm_queue {
    ARRAY(struct queued) jobs;
};

// Lists this user's jobs on the cluster of `job`.
enum status slurm_list(const char *job, struct slurm_queue *queue, struct error *error);

enum status slurm_cancel(const char *job, struct error *error);

// Puts the job or the task that this process runs in back in the queue. A job that is being cancelled is left alone.
enum status slurm_requeue_self(struct error *error);

#endif
