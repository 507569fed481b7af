// Asks sbatch whether it would take the jobs before it downloads or plans anything.
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipelines/cluster/control.h"
#include "pipelines/cluster/scripts.h"
#include "pipelines/estimate.h"
#include "pipelines/split.h"

#define UNPLANNED_MERGE_MINUTES 720

static bool has_job(const struct folder *folder, enum job_kind kind) {
    return kind == JOB_TASKS || (kind == JOB_PLAN ? folder->plans_in_job : folder->merges);
}

static enum status check_request(struct folder *folder, const struct submission *submission, struct error *error) {
    struct reading reading;
    TRY(options_check(&folder->task_options, error));
    TRY(options_check(&folder->side_options, error));
    TRY(reading_prepare(&submission->plan.inputs, &submission->recipe, &reading, error));
    if (folder->plans_in_job && (!folder->shards || reading.total_bytes < 0))
        return FAIL(error, STATUS_USAGE, "--plan-job needs --shards, and inputs that are files");
    if (strchr(folder->path, '\\'))
        return FAIL(error, STATUS_USAGE,
                    "Slurm cannot write logs under a path with a backslash; choose another with -o");
    if (access(folder->path, F_OK) == 0)
        return FAIL(error, STATUS_USAGE,
                    "%s was submitted before; see fatseq slurm status and resume, or delete %s to start over",
                    folder->database, folder->path);
    if (access(folder->database, F_OK) == 0)
        return FAIL(error, STATUS_USAGE,
                    "%s is there already, and a cluster job makes a new database; choose another file with -o",
                    folder->database);
    folder->merge_minutes = UNPLANNED_MERGE_MINUTES;
    options_inherit(&folder->task_options, false, &folder->side_options);
    return STATUS_OK;
}

enum status cluster_rehearse(struct folder *folder, const struct submission *submission, struct text *description,
                             struct error *error) {
    static const char *const waits[JOB_KINDS] = {NULL, "afterok:PLAN_JOB", "afterany:TASK_JOB"};
    TRY(check_request(folder, submission, error));
    const struct phrase tasks = folder->shards ? phrase_format("0-%d", folder->shards - 1) : phrase_format("0-LAST");
    for (enum job_kind kind = 0; kind < JOB_KINDS; kind++) {
        if (!has_job(folder, kind))
            continue;
        struct words words =
            script_options(folder, kind, tasks.text, kind && has_job(folder, kind - 1) ? waits[kind] : NULL);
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
        TRY(script_compose(folder, kind, &submission->options[kind], description, error));
    }
    return STATUS_OK;
}

static enum status try_options(const struct folder *folder, enum job_kind kind, struct error *error) {
    struct words words = script_options(folder, kind, "0", NULL);
    words_add(&words, "--wrap=true");
    return slurm_submit(&words, kind == JOB_TASKS, NULL, error);
}

static enum status ask_slurm(struct folder *folder, struct submission *submission, struct error *error) {
    const enum job_kind side = folder->merges ? JOB_MERGE : JOB_PLAN;
    if (try_options(folder, JOB_TASKS, error) != STATUS_OK)
        return FAIL(error, STATUS_FAILED, "%s; nothing was submitted%s", error->text,
                    strstr(error->text, "PATH") ? "; on another scheduler, use fatseq embed --shard and fatseq merge"
                                                : "");
    if (has_job(folder, side) && try_options(folder, side, error) != STATUS_OK) {
        options_inherit(&folder->task_options, true, &folder->side_options);
        if (try_options(folder, side, error) != STATUS_OK)
            return FAIL(error, STATUS_FAILED,
                        "for the %s job, which asks for no GPU, %s; give its options with --merge-sbatch",
                        JOB_NAMES[side], error->text);
    }
    int *most = &submission->plan.most_shards;
    TRY(slurm_array_limit(most, error));
    *most = *most < MOST_SHARDS ? *most : MOST_SHARDS;
    if (folder->shards > *most || !*most)
        return FAIL(error, STATUS_USAGE, "this cluster's MaxArraySize allows %d tasks; ask for no more with --shards",
                    *most);
    const int cpus = options_ask_for_gpus(&folder->task_options) ? 0 : options_cpus(&folder->task_options);
    submission->plan.shard_work = submission->task_seconds * estimate_rate(&submission->recipe.model, cpus);
    return STATUS_OK;
}

// Compute nodes are often offline.
static enum status fetch_weights(const struct recipe *recipe, const struct observer *observer, struct error *error) {
    struct model *model = NULL;
    struct digest digest;
    enum status status = recipe_open_model(recipe, observer, &model, error);
    if (status == STATUS_OK)
        status = model_verify(model, &digest, error);
    model_close(model);
    return status;
}

static enum status fill_folder(struct folder *folder, const struct submission *submission,
                               const struct observer *observer, struct error *error) {
    if (!folder->plans_in_job)
        TRY(plan(folder, &submission->recipe, &submission->plan, observer, error));
    for (enum job_kind kind = 0; kind < JOB_KINDS; kind++) {
        struct text script = {0};
        enum status status = script_compose(folder, kind, &submission->options[kind], &script, error);
        if (status == STATUS_OK && (kind != JOB_PLAN || folder->plans_in_job))
            status = file_replace(folder_file(folder, JOB_NAMES[kind], ".sh").text, script.data, error);
        text_free(&script);
        TRY(status);
    }
    TRY(folder_save(folder, error));
    return cluster_resume(folder, observer, error);
}

enum status cluster_submit(struct folder *folder, struct submission *submission, const struct observer *observer,
                           struct error *error) {
    TRY(check_request(folder, submission, error));
    TRY(ask_slurm(folder, submission, error));
    TRY(fetch_weights(&submission->recipe, observer, error));
    if (mkdir(folder->path, 0777) != 0)
        return FAIL(error, STATUS_FAILED, "cannot make %s: %s", folder->path, strerror(errno));
    const enum status status = fill_folder(folder, submission, observer, error);
    if (status != STATUS_OK)
        folder_remove(folder->path);
    return status;
}
