// The jobs' scripts, and the sbatch options that they are submitted with.
#ifndef FATSEQ_PIPELINES_CLUSTER_SCRIPTS_H
#define FATSEQ_PIPELINES_CLUSTER_SCRIPTS_H

#include "pipelines/cluster/folder.h"

// `options` follow the database on the script's command line.
enum status script_compose(const struct folder *folder, enum job_kind kind, const struct words *options,
                           struct text *script, struct error *error);

// All of sbatch's words but the script. `tasks` is the array's indices, and `after` is a dependency or NULL.
struct words script_options(const struct folder *folder, enum job_kind kind, const char *tasks, const char *after);

// Adds to `side` those of the array's options that the other jobs need too: who pays and who is told. With `placement`
// it adds where it runs instead, for a cluster that has no default.
void options_inherit(const struct words *task_options, bool placement, struct words *side);

// What the array's options give each task.
bool options_ask_for_gpus(const struct words *options);
int options_cpus(const struct words *options);

// Refuses those that fatseq has to set itself.
enum status options_check(const struct words *options, struct error *error);

#endif
