// Submits, resumes, surveys and cancels the jobs of one database.
#ifndef FATSEQ_PIPELINES_CLUSTER_CONTROL_H
#define FATSEQ_PIPELINES_CLUSTER_CONTROL_H

#include "pipelines/cluster/plan.h"

// Where the jobs stand. Starts zeroed.
struct survey {
    struct slurm_queue queue;
    const struct queued **tasks;       // for each shard, or NULL if it has none in the queue
    const struct queued *plan, *merge; // likewise
};

enum status cluster_survey(const struct folder *folder, struct survey *survey, struct error *error);
void survey_free(struct survey *survey);

// Submits whatever is neither done nor in the queue. If sbatch refuses one of the jobs, none of them stays.
enum status cluster_resume(struct folder *folder, const struct observer *observer, struct error *error);

enum status cluster_cancel(struct folder *folder, const struct observer *observer, struct error *error);

// submit.c

struct submission {
    struct recipe recipe;
    struct plan_options plan;
    double task_seconds;             // sets the number of shards, if the folder has none
    struct words options[JOB_KINDS]; // fatseq's own, for each script
};

// The folder is located and has its settings, and does not exist yet. After a failure it still does not.
enum status cluster_submit(struct folder *folder, struct submission *submission, const struct observer *observer,
                           struct error *error);

// Describes what cluster_submit would submit. It needs no Slurm.
enum status cluster_rehearse(struct folder *folder, const struct submission *submission, struct text *description,
                             struct error *error);

#endif
