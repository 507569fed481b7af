// The queue says what is under way, and the folder's files say what is done. Accounting is never needed.
#include "pipelines/cluster/control.h"

#include <stdlib.h>

#include "pipelines/cluster/scripts.h"

static int64_t number_of(const struct job *job) {
    return strtoll(job->id.text, NULL, 10);
}

static bool is_queued(const struct survey *survey, const struct job *job) {
    for (size_t i = 0; i < survey->queue.jobs.count; i++) {
        if (survey->queue.jobs.items[i].job == number_of(job))
            return true;
    }
    return false;
}

enum status cluster_survey(const struct folder *folder, struct survey *survey, struct error *error) {
    survey->tasks = calloc(folder->shards, sizeof(const struct queued *));
    if (!survey->tasks)
        return FAIL_NO_MEMORY(error);
    if (folder->jobs.count)
        TRY(slurm_list(folder->jobs.items[0].id.text, &survey->queue, error));
    for (size_t i = 0; i < survey->queue.jobs.count; i++) {
        const struct queued *queued = &survey->queue.jobs.items[i];
        for (const struct job *job = folder->jobs.items; job < folder->jobs.items + folder->jobs.count; job++) {
            if (number_of(job) == queued->job && job->kind != JOB_TASKS)
                *(job->kind == JOB_PLAN ? &survey->plan : &survey->merge) = queued;
            else if (number_of(job) == queued->job && queued->task >= 0 && queued->task < folder->shards)
                survey->tasks[queued->task] = queued;
        }
    }
    return STATUS_OK;
}

void survey_free(struct survey *survey) {
    free(survey->queue.jobs.items);
    free(survey->tasks);
}

// Resuming

struct resumption {
    struct folder *folder;
    struct survey survey;
    struct text tasks, after;
    int count; // of tasks to submit
};

// A job is saved as soon as it exists, so that no later command can miss it.
static enum status submit(struct resumption *r, enum job_kind kind, struct error *error) {
    struct job job = {.kind = kind};
    if (r->tasks.failed || r->after.failed)
        return FAIL_NO_MEMORY(error);
    struct words words = script_options(r->folder, kind, r->tasks.data, r->after.length ? r->after.data : NULL);
    words_add(&words, "%s", folder_file(r->folder, JOB_NAMES[kind], ".sh").text);
    TRY(slurm_submit(&words, kind == JOB_TASKS, &job.id, error));
    struct job *kept = ARRAY_ADD(&r->folder->jobs);
    if (!kept) {
        (void)slurm_cancel(job.id.text, error); // the lack of memory is what is reported
        return FAIL_NO_MEMORY(error);
    }
    *kept = job;
    return folder_save(r->folder, error);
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

// Makes the next job wait for those of a kind that are queued, or that came after the first `old`.
static void wait_for(struct resumption *r, enum job_kind kind, const char *condition, size_t old) {
    r->after.length = 0;
    for (size_t i = 0; i < r->folder->jobs.count; i++) {
        const struct job *job = &r->folder->jobs.items[i];
        if (job->kind == kind && (i >= old || is_queued(&r->survey, job)))
            text_printf(&r->after, "%s:%lld", r->after.length ? "" : condition, (long long)number_of(job));
    }
}

// The merge waits for the tasks to end in any way, and then sees for itself. One that does not wait for the new tasks
// is replaced.
static enum status submit_missing(struct resumption *r, struct error *error) {
    struct folder *folder = r->folder;
    const size_t old = folder->jobs.count;
    if (!r->survey.plan && !folder_is_planned(folder))
        TRY(submit(r, JOB_PLAN, error));
    if (!folder_is_planned(folder))
        wait_for(r, JOB_PLAN, "afterok", old);
    list_unfinished(r);
    if (r->count)
        TRY(submit(r, JOB_TASKS, error));
    if (!folder->merges || (r->survey.merge && !r->count))
        return STATUS_OK;
    wait_for(r, JOB_TASKS, "afterany", old);
    TRY(submit(r, JOB_MERGE, error));
    for (size_t i = 0; i < old; i++) {
        if (folder->jobs.items[i].kind == JOB_MERGE && is_queued(&r->survey, &folder->jobs.items[i]))
            TRY(slurm_cancel(folder->jobs.items[i].id.text, error));
    }
    return STATUS_OK;
}

static void withdraw(const struct folder *folder, size_t old, struct error *error) {
    for (size_t i = old; i < folder->jobs.count; i++) {
        struct error cause;
        if (slurm_cancel(folder->jobs.items[i].id.text, &cause) != STATUS_OK)
            error_format(error, error->status, "%s; job %s is still queued, so scancel it", error->text,
                         folder->jobs.items[i].id.text);
    }
}

enum status cluster_resume(struct folder *folder, const struct observer *observer, struct error *error) {
    if (folder_is_merged(folder)) {
        observer->note("%s is finished; there is nothing to resume", folder->database);
        return STATUS_OK;
    }
    struct resumption r = {.folder = folder};
    const size_t old = folder->jobs.count;
    folder->cancelled = false;
    enum status status = cluster_survey(folder, &r.survey, error);
    if (status == STATUS_OK)
        status = submit_missing(&r, error);
    if (status != STATUS_OK)
        withdraw(folder, old, error);
    for (size_t i = old; status == STATUS_OK && i < folder->jobs.count; i++) {
        const struct job *job = &folder->jobs.items[i];
        observer->note("submitted job %s: %s", job->id.text,
                       job->kind == JOB_TASKS ? as_things(r.count, "task").text
                                              : phrase_format("the %s", JOB_NAMES[job->kind]).text);
    }
    if (status == STATUS_OK && old == folder->jobs.count)
        observer->note("everything is done or still in the queue; nothing was submitted");
    survey_free(&r.survey);
    text_free(&r.tasks);
    text_free(&r.after);
    return status;
}

// The last job goes first, so that the end of the tasks does not start the merge.
enum status cluster_cancel(struct folder *folder, const struct observer *observer, struct error *error) {
    struct survey survey = {0};
    int cancelled = 0;
    folder->cancelled = true;
    enum status status = folder_save(folder, error);
    if (status == STATUS_OK)
        status = cluster_survey(folder, &survey, error);
    for (size_t i = folder->jobs.count; status == STATUS_OK && i > 0; i--) {
        if (is_queued(&survey, &folder->jobs.items[i - 1]) && ++cancelled)
            status = slurm_cancel(folder->jobs.items[i - 1].id.text, error);
    }
    survey_free(&survey);
    if (status == STATUS_OK)
        observer->note("cancelled %s; finished work is kept, and fatseq slurm resume goes on from there",
                       as_things(cancelled, "job").text);
    return status;
}
