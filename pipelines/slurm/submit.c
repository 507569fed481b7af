// Asks sbatch whether it would take the jobs before it downloads or plans anything.
#include <stdlib.h>
#include <unistd.h>

#include "io/file/draft.h"
#include "pipelines/input/estimate.h"
#include "pipelines/slurm/admission.h"
#include "pipelines/slurm/control.h"
#include "pipelines/slurm/options.h"
#include "pipelines/slurm/scripts.h"

// Far below what was measured, since inputs may be compressed and shared file systems can be slow.
#define PLANNED_BYTES_A_MINUTE 1e8

static enum status check_request(struct folder *folder, const struct submission *submission, struct error *error) {
    struct reading reading;
    TRY(options_check(&folder->task_options, error));
    TRY(options_check(&folder->side_options, error));
    TRY(reading_prepare(&submission->plan.inputs, &submission->config, &reading, error));
    if (folder->plans_in_job && (!folder->shards || reading.total_bytes < 0))
        return FAIL(error, STATUS_USAGE, "‹plan-job› needs ‹shards›, and inputs that are files");
    if (strchr(folder->path, '\\'))
        return FAIL(error, STATUS_USAGE, "Slurm cannot write logs under a path with a backslash«other place»");
    TRY(folder_check_unused(folder, error));
    if (access(folder->database, F_OK) == 0)
        return FAIL(error, STATUS_USAGE, "%s is there already, and a cluster job makes a new database«other file»",
                    folder->database);
    folder->merge_minutes = UNPLANNED_MINUTES;
    folder->least_minutes = 60 + (int)(reading.total_bytes / PLANNED_BYTES_A_MINUTE);
    options_take_variables(&folder->task_options);
    options_inherit(&folder->task_options, false, &folder->side_options);
    return STATUS_OK;
}

enum status cluster_rehearse(struct folder *folder, const struct submission *submission, struct text *description,
                             struct error *error) {
    static const char *const waits[JOB_KINDS] = {NULL, "afterok:PLAN_JOB", "afterany:TASK_JOB"};
    TRY(check_request(folder, submission, error));
    const struct phrase tasks = folder->shards ? phrase_format("0-%d", folder->shards - 1) : phrase_format("0-LAST");
    for (enum job_kind kind = 0; kind < JOB_KINDS; kind++) {
        if (!folder_has_job(folder, kind))
            continue;
        const struct placement placement = {.tasks = kind == JOB_TASKS ? tasks.text : NULL,
                                            .after = kind && folder_has_job(folder, kind - 1) ? waits[kind] : NULL};
        struct words words = script_options(folder, kind, placement);
        struct text line = {0};
        words_add(&words, "%s", folder_file(folder, JOB_NAMES[kind], ".sh").text);
        text_add_words(&line, &words);
        words_free(&words);
        text_printf(description, "%s# sbatch", description->length ? "\n" : "");
        for (size_t i = 0; i < line.length; i++) // all of it stays a comment
            text_add(description, line.data[i] == '\n' ? "\n#" : line.data + i, line.data[i] == '\n' ? 2 : 1);
        text_add(description, "\n", 1);
        description->failed |= line.failed;
        text_free(&line);
        TRY(script_compose(folder, kind, &submission->options[kind], NULL, description, error));
    }
    return STATUS_OK;
}

static double task_rate(const struct folder *folder, const struct submission *submission) {
    const bool gpus = !strcmp(submission->device, "auto") ? options_ask_for_gpus(&folder->task_options)
                                                          : strcmp(submission->device, "cpu") != 0;
    return estimate_rate(&submission->config.model, gpus ? 0 : options_cpus(&folder->task_options));
}

// The Hub's cache is what holds the folder models--OWNER--REPO.
static enum status find_cache(const char *weights, char cache[PATH_MAX], struct error *error) {
    char given[PATH_MAX];
    const char *end = weights;
    for (const char *at = weights; (at = strstr(at, "/models--")); at++)
        end = at;
    TRY(path_format(given, error, "%.*s/", (int)(end - weights), weights));
    if (end == weights || !realpath(given, cache))
        return FAIL(error, STATUS_FAILED, "cannot find the cache that holds %s; pass its folder to ‹model›", weights);
    return STATUS_OK;
}

// Compute nodes are often offline. `cache` is left alone for a model that is a folder.
static enum status fetch_weights(const struct run_config *config, const struct observer *observer, char cache[PATH_MAX],
                                 struct error *error) {
    struct model *model = NULL;
    struct digest digest;
    enum status status = run_config_open_model(config, observer, &model, error);
    if (status == STATUS_OK)
        status = model_verify(model, &digest, error);
    if (status == STATUS_OK && !config->source.is_folder)
        status = find_cache(checkpoint_file(model->checkpoint, 0), cache, error);
    model_close(model);
    return status;
}

static enum status fill_folder(struct folder *folder, const struct submission *submission, const char *cache,
                               const struct observer *observer, struct error *error) {
    for (enum job_kind kind = 0; kind < JOB_KINDS; kind++) {
        struct text script = {0};
        enum status status = script_compose(folder, kind, &submission->options[kind], cache, &script, error);
        if (status == STATUS_OK && (kind != JOB_PLAN || folder->plans_in_job))
            status = file_replace(folder_file(folder, JOB_NAMES[kind], ".sh").text, script.data, error);
        text_free(&script);
        TRY(status);
    }
    if (!folder->plans_in_job)
        TRY(plan(folder, &submission->config, &submission->plan, observer, error));
    return folder_commit(folder, error);
}

enum status cluster_submit(struct folder *folder, struct submission *submission, const struct observer *observer,
                           struct error *error) {
    char cache[PATH_MAX] = "";
    TRY(check_request(folder, submission, error));
    TRY(admission_ask(folder, observer, &submission->plan.most_shards, error));
    submission->plan.shard_work = submission->task_seconds * task_rate(folder, submission);
    TRY(fetch_weights(&submission->config, observer, cache, error));
    TRY(folder_create(folder, error));
    enum status status = fill_folder(folder, submission, *cache ? cache : NULL, observer, error);
    if (status != STATUS_OK) {
        folder_remove(folder->path);
        return status;
    }
    status = cluster_resume(folder, observer, error);
    return status == STATUS_OK ? status
                               : FAIL(error, status, "%s; %s is kept, and fatseq slurm resume submits it again",
                                      error->text, folder->path);
}
