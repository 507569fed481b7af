// Slurm's own commands. A job's id is "NUMBER", or "NUMBER;CLUSTER". The cluster "" is the one of this machine.
#pragma once

#include "io/slurm/process.h"

const char *slurm_cluster_of(const char *job);

// How many tasks an array may have. *setting names what says so.
enum status slurm_array_limit(const char *cluster, int *limit, const char **setting, struct error *error);

// Lowers *minutes to what each of these partitions allows. Both lists have commas; "" is the default partition.
enum status slurm_fit_time(const char *clusters, const char *partitions, int *minutes, struct error *error);

// Runs sbatch with these words, which it frees. If `job` is NULL, nothing is submitted, and sbatch only says whether
// the job could start. Without `gpus`, variables that ask for some are kept from sbatch. Slurm may have the job even
// after a failure.
enum status slurm_submit(struct words *words, bool gpus, struct phrase *job, struct error *error);

// Whether sbatch's refusal may only mean that the nodes are drained or down for now.
bool slurm_lacks_nodes(const struct error *refusal);

// A job, or a task of an array, that has not ended. The strings last through the visit.
struct slurm_entry {
    struct phrase id; // a task has its array's
    int64_t task;     // -1 outside an array
    const char *state, *reason, *name, *script;
};

typedef enum status slurm_visitor(void *context, const struct slurm_entry *entry, struct error *error);

// Visits this user's jobs on one cluster.
enum status slurm_list(const char *cluster, slurm_visitor *visit, void *context, struct error *error);

enum status slurm_cancel(const char *job, struct error *error);

// Puts the job or the task that this process runs in back in the queue. A job that is being cancelled is left alone.
enum status slurm_requeue_self(struct error *error);
