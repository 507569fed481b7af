// A job tells the other nodes about itself only through its state file.
#include "pipelines/slurm/job.h"

#include <stdlib.h>
#include <unistd.h>

#include "pipelines/shard/merge.h"

#define PUBLISHING_SECONDS 5.0
enum { MOST_RESTARTS = 10 };

static struct {
    struct file_name file;
    const struct observer *inner;
    struct observer publishing;
    struct job_state state;
    double published;
} job;

static void publish_progress(const struct progress *progress) {
    struct error unimportant; // only the last state matters, and that one is checked
    job.inner->progress(progress);
    if (!progress)
        return;
    job.state.fraction = progress->fraction;
    job.state.seconds_left = progress->seconds_left;
    if (system_seconds() - job.published >= PUBLISHING_SECONDS) {
        job.published = system_seconds();
        (void)state_write(job.file, job.state, &unimportant);
    }
}

enum status job_begin(struct file_name state, const struct observer *observer, const struct observer **publishing,
                      struct error *error) {
    job.file = state;
    job.inner = observer;
    job.publishing = *observer;
    job.publishing.progress = publish_progress;
    job.state = (struct job_state){"running", 0, -1};
    job.published = system_seconds() - PUBLISHING_SECONDS + 1;
    *publishing = &job.publishing;
    return state_write(job.file, job.state, error);
}

static int64_t number_in(const char *variable) {
    int64_t number;
    return system_variable(variable) && parse_integer(system_variable(variable), 0, INT32_MAX, &number) ? number : -1;
}

static enum status requeue(const struct folder *folder, struct error *error) {
    struct folder now = {0};
    const bool cancelled = folder_open(folder->database, false, &now, error) == STATUS_OK && now.cancelled;
    folder_close(&now);
    if (cancelled)
        return FAIL(error, STATUS_FAILED, "it was cancelled");
    if (number_in("SLURM_RESTART_COUNT") >= MOST_RESTARTS)
        return FAIL(error, STATUS_FAILED, "it has been restarted %d times", MOST_RESTARTS);
    return slurm_requeue_self(error);
}

enum status job_end(const struct folder *folder, enum status status, struct error *error) {
    struct error cause;
    (void)stpcpy(job.state.word, status == STATUS_OK ? "done" : status == STATUS_STOPPED ? "stopped" : "failed");
    if (state_write(job.file, job.state, &cause) != STATUS_OK && status == STATUS_OK)
        return FAIL(error, STATUS_FAILED, "%s", cause.text);
    if (status != STATUS_STOPPED)
        return status;
    if (requeue(folder, &cause) == STATUS_OK)
        return FAIL(error, status, "stopped by a signal, and requeued");
    return FAIL(error, status,
                "stopped by a signal, and not requeued, since %s; unless Slurm puts it back, fatseq slurm resume goes "
                "on from here",
                cause.text);
}

enum status job_prepare_task(const struct folder *folder, struct task_files *files, struct embed_options *options,
                             struct error *error) {
    const int shard = (int)number_in("SLURM_ARRAY_TASK_ID");
    if (shard < 0 || shard >= folder->shards)
        return FAIL(error, STATUS_USAGE, "a task needs SLURM_ARRAY_TASK_ID, from 0 to %d", folder->shards - 1);
    if (!folder_is_planned(folder))
        return FAIL(error, STATUS_FAILED, "the plan is not finished; see fatseq slurm status");
    *files = (struct task_files){folder_shard_file(folder, shard, ".fa.gz"),
                                 folder_shard_file(folder, shard, ".sqlite"),
                                 folder_shard_file(folder, shard, ".state"),
                                 {files->piece.text}};
    options->inputs = (struct input_options){.paths = files->inputs, .count = 1};
    options->database = files->database.text;
    options->shard = (struct shard_choice){shard, folder->shards, true};
    const bool has_gpu = system_variable("SLURM_JOB_GPUS") || number_in("SLURM_GPUS_ON_NODE") > 0;
    if (has_gpu && !strcmp(options->devices.device, "auto"))
        options->devices.device = "cuda";
    if (!options->devices.threads && number_in("SLURM_CPUS_ON_NODE") > 0)
        options->devices.threads = (int)number_in("SLURM_CPUS_ON_NODE");
    return STATUS_OK;
}

// A shard whose task has not said that it is done may be open on another node, so it is not touched.
enum status job_merge(const struct folder *folder, const char *command, const struct observer *observer,
                      struct store_counts *counts, struct error *error) {
    struct words shards = {0};
    struct phrase unfinished = {""};
    int count = 0;
    for (int shard = 0; shard < folder->shards; shard++) {
        words_add(&shards, "%s", folder_shard_file(folder, shard, ".sqlite").text);
        if (!folder_shard_is_done(folder, shard) && count++ < 8)
            unfinished = phrase_format("%s%s%d", unfinished.text, count > 1 ? ", " : "", shard);
    }
    const enum status status =
        shards.failed ? FAIL_NO_MEMORY(error)
        : count       ? FAIL(error, STATUS_BAD_INPUT, "%s unfinished: %s%s; see fatseq slurm status, and then resume",
                             as_things(count, "shard").text, unfinished.text, count > 8 ? ", ..." : "")
                      : merge(shards.list.items, folder->shards, folder->database, command, observer, counts, error);
    words_free(&shards);
    return status;
}

void job_tidy(const struct folder *folder) {
    for (int shard = 0; shard < folder->shards; shard++) { // what stays only takes room
        (void)unlink(folder_shard_file(folder, shard, ".fa.gz").text);
        (void)unlink(folder_shard_file(folder, shard, ".sqlite").text);
    }
}
