// Submits, resumes and cancels the jobs of one database.
#pragma once

#include "pipelines/slurm/plan.h"

// Submits whatever is neither done nor in the queue. If sbatch refuses one of the jobs, none of them stays.
enum status cluster_resume(struct folder *folder, const struct observer *observer, struct error *error);

enum status cluster_cancel(struct folder *folder, const struct observer *observer, struct error *error);

// submit.c

struct submission {
    struct run_config config;
    struct plan_options plan;
    double task_seconds;             // sets the number of shards, if the folder has none
    const char *device;              // as --device names it
    struct words options[JOB_KINDS]; // fatseq's own, for each script
};

// The folder is located and has its settings. A failure leaves no job, and leaves the folder only if it is ready for
// cluster_resume.
enum status cluster_submit(struct folder *folder, struct submission *submission, const struct observer *observer,
                           struct error *error);

// Describes what cluster_submit would submit. It needs no Slurm.
enum status cluster_rehearse(struct folder *folder, const struct submission *submission, struct text *description,
                             struct error *error);
