// Reads the options that a user gave for sbatch, as sbatch does.
#pragma once

#include "io/slurm/process.h"

// The last value of an option, or NULL. `letter` may be 0.
const char *options_find(const struct words *options, const char *name, char letter);

// Refuses those that fatseq has to set itself, and those that make sbatch submit nothing.
enum status options_check(const struct words *options, struct error *error);

// Adds the GPUs and the clusters that sbatch's variables ask for, so that a resume from another shell has them too.
void options_take_variables(struct words *options);

// Adds to `side` those of the array's options that the other jobs need too: who pays and who is told. With `placement`
// it adds where it runs instead, for a cluster that has no default.
void options_inherit(const struct words *task_options, bool placement, struct words *side);

// Adds them to sbatch's words, without --quiet, under which it would not tell the job's id.
void options_pass_on(const struct words *options, struct words *words);

// Lists with commas, or "" for the default.
const char *options_clusters(const struct words *options);
const char *options_partitions(const struct words *options);

// What the array's options give each task.
bool options_ask_for_gpus(const struct words *options);
int options_cpus(const struct words *options);
