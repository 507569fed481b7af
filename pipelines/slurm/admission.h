// Finds out whether Slurm would take a submission, before anything is downloaded or split.
#pragma once

#include "base/observer.h"
#include "pipelines/slurm/folder.h"

// *most_shards gets the folder's number of shards or, if it has none, as many as Slurm would take now. The plan and the
// merge are given the tasks' partition if their own refuses them.
enum status admission_ask(struct folder *folder, const struct observer *observer, int *most_shards,
                          struct error *error);
