// A job is known by its script's path. Its number is not enough, since Slurm uses numbers again, and is not needed,
// since a submit can be killed before it has saved it.
#include "pipelines/slurm/survey.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipelines/slurm/options.h"

struct search {
    const struct folder *folder;
    struct survey *survey;
    struct words asked; // clusters
};

static bool has_job(const struct job *jobs, size_t count, struct job job) {
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].kind == job.kind && !strcmp(jobs[i].id.text, job.id.text))
            return true;
    }
    return false;
}

// A site's wrapper of sbatch may submit a copy of the script. Then the number and the name have to agree.
static bool is_job(const struct folder *folder, const struct slurm_entry *entry, enum job_kind kind) {
    if (strstr(entry->script, ".shards/"))
        return !strcmp(entry->script, folder_file(folder, JOB_NAMES[kind], ".sh").text);
    return !strcmp(entry->name, phrase_format("fatseq-%s", JOB_NAMES[kind]).text) &&
           has_job(folder->jobs.items, folder->jobs.count, (struct job){kind, entry->id});
}

static enum status take_entry(void *context, const struct slurm_entry *entry, struct error *error) {
    const struct search *search = context;
    struct survey *survey = search->survey;
    struct job job = {0, entry->id};
    while (job.kind < JOB_KINDS && !is_job(search->folder, entry, job.kind))
        job.kind++;
    if (job.kind == JOB_KINDS)
        return STATUS_OK;
    if (!has_job(survey->jobs.items, survey->jobs.count, job)) {
        struct job *kept = ARRAY_ADD(&survey->jobs);
        if (!kept)
            return FAIL_NO_MEMORY(error);
        *kept = job;
    }
    struct queued *queued = ARRAY_ADD(&survey->queue);
    if (!queued)
        return FAIL_NO_MEMORY(error);
    *queued = (struct queued){job.kind, entry->task, "", ""};
    (void)snprintf(queued->state, sizeof queued->state, "%s", entry->state); // long ones are cut
    (void)snprintf(queued->reason, sizeof queued->reason, "%s", entry->reason);
    return STATUS_OK;
}

static enum status ask_once(struct search *search, const char *cluster, struct error *error) {
    const int count = (int)search->asked.list.count;
    if (index_of(cluster, (const char *const *)search->asked.list.items, count) < count)
        return STATUS_OK;
    words_add(&search->asked, "%s", cluster);
    return search->asked.failed ? FAIL_NO_MEMORY(error) : slurm_list(cluster, take_entry, search, error);
}

// The clusters that have had a job must answer. Others that the options name may have one that was never saved, but
// may as well be out of reach.
static enum status ask_all(struct search *search, struct error *error) {
    const struct folder *folder = search->folder;
    const char *named = options_clusters(&folder->task_options);
    for (size_t i = 0; i < folder->jobs.count; i++)
        TRY(ask_once(search, slurm_cluster_of(folder->jobs.items[i].id.text), error));
    if (!*named)
        return folder->jobs.count ? STATUS_OK : ask_once(search, "", error);
    for (const char *at = named; *at; at += strcspn(at, ","), at += *at == ',') {
        const struct phrase cluster = phrase_format("%.*s", (int)strcspn(at, ","), at);
        if (strcmp(cluster.text, "all") != 0 && ask_once(search, cluster.text, error) == STATUS_NO_MEMORY)
            return STATUS_NO_MEMORY;
    }
    return STATUS_OK;
}

enum status survey_take(const struct folder *folder, struct survey *survey, struct error *error) {
    struct search search = {.folder = folder, .survey = survey};
    survey->tasks = calloc(folder->shards + 1, sizeof(const struct queued *)); // there may be no shards yet
    if (!survey->tasks)
        return FAIL_NO_MEMORY(error);
    const enum status status = ask_all(&search, error);
    words_free(&search.asked);
    for (size_t i = 0; i < survey->queue.count; i++) {
        const struct queued *queued = &survey->queue.items[i];
        if (queued->kind != JOB_TASKS)
            *(queued->kind == JOB_PLAN ? &survey->plan : &survey->merge) = queued;
        else if (queued->task >= 0 && queued->task < folder->shards)
            survey->tasks[queued->task] = queued;
    }
    return status;
}

void survey_free(struct survey *survey) {
    free(survey->jobs.items);
    free(survey->queue.items);
    free(survey->tasks);
}
