// The queue says what is under way, and the folder's files say what is done. Accounting is never needed.
#include "pipelines/slurm/control.h"

#include <string.h>

#include "pipelines/slurm/scripts.h"
#include "pipelines/slurm/survey.h"

// Resuming

struct resumption {
    struct folder *folder;
    struct survey survey; // from before anything was submitted
    size_t old;           // how many of the folder's jobs are from before
    struct text tasks, after;
    struct phrase awaited; // one of the jobs in `after`
    int count;             // of tasks to submit
};

// A job is saved as soon as it exists. It goes to the cluster of those that it waits for, since a number means nothing
// on another.
static enum status submit(struct resumption *r, enum job_kind kind, struct error *error) {
    struct job job = {.kind = kind};
    if (r->tasks.failed || r->after.failed)
        return FAIL_NO_MEMORY(error);
    struct placement placement = {kind == JOB_TASKS ? r->tasks.data : NULL, r->after.length ? r->after.data : NULL,
                                  slurm_cluster_of(r->awaited.text), 0};
    TRY(script_fit_time(r->folder, kind, &placement, error));
    struct words words = script_options(r->folder, kind, placement);
    words_add(&words, "%s", folder_file(r->folder, JOB_NAMES[kind], ".sh").text);
    TRY(slurm_submit(&words, kind == JOB_TASKS, &job.id, error));
    struct job *kept = ARRAY_ADD(&r->folder->jobs);
    if (!kept)
        return FAIL_NO_MEMORY(error);
    *kept = job;
    TRY(folder_save(r->folder, error));
    if (placement.after && strcmp(slurm_cluster_of(job.id.text), placement.cluster) != 0)
        return FAIL(error, STATUS_USAGE,
                    "job %s cannot wait for job %s on another cluster; give all jobs the same --clusters", job.id.text,
                    r->awaited.text);
    return STATUS_OK;
}

// As ranges, like 0-3,7.
static void list_unfinished(struct resumption *r) {
    for (int shard = 0, first = -1; shard <= r->folder->shards; shard++) {
        const bool wanted =
            shard < r->folder->shards && !r->survey.tasks[shard] && !folder_shard_is_done(r->folder, shard);
        r->count += wanted;
        if (!wanted && first >= 0)
            text_printf(&r->tasks, "%s%d%s", r->tasks.length ? "," : "", first,
                        first < shard - 1 ? phrase_format("-%d", shard - 1).text : "");
        first = !wanted ? -1 : first < 0 ? shard : first;
    }
}

// The jobs under way: those that the survey found, and then the new ones. Gives NULL after the last.
static const struct job *live_job(const struct resumption *r, size_t i) {
    if (i < r->survey.jobs.count)
        return &r->survey.jobs.items[i];
    i += r->old - r->survey.jobs.count;
    return i < r->folder->jobs.count ? &r->folder->jobs.items[i] : NULL;
}

// Makes the next job wait for those of a kind.
static void wait_for(struct resumption *r, enum job_kind kind, const char *condition) {
    const struct job *job;
    r->after.length = 0;
    for (size_t i = 0; (job = live_job(r, i)); i++) {
        if (job->kind != kind)
            continue;
        text_printf(&r->after, "%s:%.*s", r->after.length ? "" : condition, (int)strcspn(job->id.text, ";"),
                    job->id.text);
        r->awaited = job->id;
    }
}

// The merge waits for the tasks to end in any way, and then sees for itself. One that does not wait for the new tasks
// is replaced.
static enum status submit_missing(struct resumption *r, struct error *error) {
    struct folder *folder = r->folder;
    if (!r->survey.plan && !folder_is_planned(folder))
        TRY(submit(r, JOB_PLAN, error));
    for (size_t i = 0; i < r->survey.jobs.count; i++) { // new tasks join the old, so that one merge can wait for all
        if (r->survey.jobs.items[i].kind == JOB_TASKS)
            r->awaited = r->survey.jobs.items[i].id;
    }
    if (!folder_is_planned(folder))
        wait_for(r, JOB_PLAN, "afterok");
    list_unfinished(r);
    if (r->count)
        TRY(submit(r, JOB_TASKS, error));
    if (!folder->merges || (r->survey.merge && !r->count))
        return STATUS_OK;
    wait_for(r, JOB_TASKS, "afterany");
    TRY(submit(r, JOB_MERGE, error));
    for (size_t i = 0; i < r->survey.jobs.count; i++) {
        if (r->survey.jobs.items[i].kind == JOB_MERGE)
            TRY(slurm_cancel(r->survey.jobs.items[i].id.text, error));
    }
    return STATUS_OK;
}

static void withdraw_job(const struct job *job, struct error *error) {
    struct error cause;
    if (slurm_cancel(job->id.text, &cause) != STATUS_OK)
        error_format(error, error->status, "%s; job %s is still queued, so scancel it", error->text, job->id.text);
}

// The queue is asked too, since sbatch can fail after Slurm has taken the job.
static void withdraw(const struct resumption *r, struct error *error) {
    struct survey now = {0};
    struct error cause;
    for (size_t i = r->folder->jobs.count; i > r->old; i--)
        withdraw_job(&r->folder->jobs.items[i - 1], error);
    if (survey_take(r->folder, &now, &cause) != STATUS_OK)
        error_format(error, error->status, "%s; a job may still be queued, so see fatseq slurm status", error->text);
    for (size_t i = 0; i < now.jobs.count; i++) {
        const struct job *job;
        size_t at = 0;
        while ((job = live_job(r, at)) && strcmp(job->id.text, now.jobs.items[i].id.text) != 0)
            at++;
        if (!job)
            withdraw_job(&now.jobs.items[i], error);
    }
    survey_free(&now);
}

enum status cluster_resume(struct folder *folder, const struct observer *observer, struct error *error) {
    if (folder_is_merged(folder)) {
        observer->note("%s is finished; there is nothing to resume", folder->database);
        return STATUS_OK;
    }
    struct resumption r = {.folder = folder, .old = folder->jobs.count};
    folder->cancelled = false;
    enum status status = survey_take(folder, &r.survey, error);
    if (status == STATUS_OK) {
        status = submit_missing(&r, error);
        if (status != STATUS_OK)
            withdraw(&r, error);
    }
    for (size_t i = r.old; status == STATUS_OK && i < folder->jobs.count; i++) {
        const struct job *job = &folder->jobs.items[i];
        observer->note("submitted job %s: %s", job->id.text,
                       job->kind == JOB_TASKS ? as_things(r.count, "task").text
                                              : phrase_format("the %s", JOB_NAMES[job->kind]).text);
    }
    if (status == STATUS_OK && r.old == folder->jobs.count)
        observer->note("everything is done or still in the queue; nothing was submitted");
    survey_free(&r.survey);
    text_free(&r.tasks);
    text_free(&r.after);
    return status;
}

// Cancelling

// The merge goes first, so that the end of the tasks does not start it.
static enum status cancel_all(const struct survey *survey, struct error *error) {
    for (int kind = JOB_KINDS - 1; kind >= 0; kind--) {
        for (size_t i = 0; i < survey->jobs.count; i++) {
            if ((int)survey->jobs.items[i].kind == kind)
                TRY(slurm_cancel(survey->jobs.items[i].id.text, error));
        }
    }
    return STATUS_OK;
}

enum status cluster_cancel(struct folder *folder, const struct observer *observer, struct error *error) {
    struct survey survey = {0};
    folder->cancelled = true;
    enum status status = folder_save(folder, error);
    if (status == STATUS_OK)
        status = survey_take(folder, &survey, error);
    if (status == STATUS_OK)
        status = cancel_all(&survey, error);
    if (status == STATUS_OK)
        observer->note("cancelled %s; finished work is kept, and fatseq slurm resume goes on from there",
                       as_things((int64_t)survey.jobs.count, "job").text);
    survey_free(&survey);
    return status;
}
