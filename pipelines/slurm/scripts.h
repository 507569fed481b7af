// The jobs' scripts, and the sbatch options that they are submitted with.
#pragma once

#include "pipelines/slurm/folder.h"

// `options` follow the database on the script's command line. `model_cache` may be NULL.
enum status script_compose(const struct folder *folder, enum job_kind kind, const struct words *options,
                           const char *model_cache, struct text *script, struct error *error);

// What one job is given besides the folder's options. Starts zeroed.
struct placement {
    const char *tasks;   // the array's indices, or NULL
    const char *after;   // a dependency, or NULL
    const char *cluster; // NULL or "" leaves it to the options
    int most_minutes;    // what the partition allows the plan or the merge; 0 if that is unknown
};

// All of sbatch's words but the script.
struct words script_options(const struct folder *folder, enum job_kind kind, struct placement placement);

// Asks Slurm for placement->most_minutes.
enum status script_fit_time(const struct folder *folder, enum job_kind kind, struct placement *placement,
                            struct error *error);
