// fatseq slurm submit, resume and cancel
#include <stdlib.h>

#include "app/commands.h"
#include "app/console.h"
#include "pipelines/slurm/control.h"
#include "pipelines/slurm/options.h"

// sbatch's options are the operands after "--", and the words of --merge-sbatch.
static void add_sbatch_options(const struct arguments *arguments, struct folder *folder) {
    for (int i = arguments->before_dashes; i < arguments->operand_count; i++)
        words_add(&folder->task_options, "%s", arguments->operands[i]);
    for (const char *at = arguments->values[FLAG_MERGE_SBATCH]; at && *(at += strspn(at, " ")); at += strcspn(at, " "))
        words_add(&folder->side_options, "%.*s", (int)strcspn(at, " "), at);
    if (arguments->numbers[FLAG_THROTTLE])
        folder->throttle = (int)arguments->numbers[FLAG_THROTTLE];
}

static enum status add_absolute(struct words *words, const char *prefix, const char *path, struct error *error) {
    char absolute[PATH_MAX];
    TRY(path_absolute(path, absolute, error));
    words_add(words, "%s%s", prefix, absolute);
    return STATUS_OK;
}

// The scripts name the model and the files in ways that hold in any folder and any environment.
static enum status restate_options(const struct arguments *arguments, struct submission *s, struct error *error) {
    struct words *for_plan = &s->options[JOB_PLAN], *for_task = &s->options[JOB_TASKS];
    for (int i = 0; i < s->plan.inputs.count; i++)
        TRY(add_absolute(for_plan, "", s->plan.inputs.paths[i], error));
    if (s->plan.inputs.bed)
        TRY(add_absolute(for_plan, "--bed=", s->plan.inputs.bed, error));
    words_add(for_plan, "--model=%s", s->config.source.name);
    words_add(for_task, "--model=%s", s->config.source.name);
    flags_restate(arguments, (SHAPING | SCREENING) & ~(WITH(MODEL) | WITH(BED)), for_plan);
    flags_restate(arguments, (SHAPING | COMPUTING) & ~WITH(MODEL), for_task);
    return STATUS_OK;
}

static enum status submit(const struct arguments *arguments, struct folder *folder, struct submission *s,
                          struct error *error) {
    const char *task_time = arguments->values[FLAG_TASK_TIME];
    const struct observer *observer;
    if (!arguments->values[FLAG_OUTPUT] || !arguments->before_dashes)
        return FAIL(error, STATUS_USAGE, "name the inputs, and the database with -o; see fatseq slurm submit --help");
    if (!arguments->values[FLAG_SHARDS] == !task_time)
        return FAIL(error, STATUS_USAGE, "give either --shards N or --task-time T");
    if (task_time && !parse_duration(task_time, &s->task_seconds))
        return FAIL(error, STATUS_USAGE, "--task-time takes a time like 90s, 30m or 2h, not \"%s\"", task_time);
    TRY(devices_check_request(flags_devices(arguments).device, error));
    TRY(flags_inputs(arguments, 0, &s->plan.inputs, error));
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    TRY(run_config_make(flags_request(arguments), NULL, NULL, observer, &s->config, error));
    TRY(folder_locate(arguments->values[FLAG_OUTPUT], folder, error));
    TRY(restate_options(arguments, s, error));
    s->device = flags_devices(arguments).device;
    s->plan.strict = arguments->values[FLAG_STRICT];
    folder->shards = (int)arguments->numbers[FLAG_SHARDS];
    folder->merges = !arguments->values[FLAG_NO_MERGE];
    folder->plans_in_job = arguments->values[FLAG_PLAN_JOB];
    add_sbatch_options(arguments, folder);

    struct text text = {0};
    enum status status = arguments->values[FLAG_DRY_RUN] ? cluster_rehearse(folder, s, &text, error)
                                                         : cluster_submit(folder, s, observer, error);
    if (status == STATUS_OK && !arguments->values[FLAG_DRY_RUN])
        observer->note("fatseq slurm status %s shows how far they are", arguments->values[FLAG_OUTPUT]);
    if (status == STATUS_OK)
        status = print_text(&text, error);
    text_free(&text);
    return status == STATUS_STOPPED ? FAIL(error, status, "stopped by a signal; nothing was submitted") : status;
}

enum status command_slurm_submit(const struct arguments *arguments, struct error *error) {
    struct folder folder = {0};
    struct submission submission = {0};
    const enum status status = submit(arguments, &folder, &submission, error);
    for (int kind = 0; kind < JOB_KINDS; kind++)
        words_free(&submission.options[kind]);
    folder_close(&folder);
    return status;
}

static enum status resume(const struct arguments *arguments, struct folder *folder, struct error *error) {
    if (arguments->before_dashes != 1)
        return FAIL(error, STATUS_USAGE, "name one database; sbatch's options go after --");
    TRY(folder_open(arguments->operands[0], true, folder, error));
    add_sbatch_options(arguments, folder);
    TRY(options_check(&folder->task_options, error));
    TRY(options_check(&folder->side_options, error));
    return cluster_resume(folder, console_listener(), error);
}

enum status command_slurm_resume(const struct arguments *arguments, struct error *error) {
    struct folder folder = {0};
    const enum status status = resume(arguments, &folder, error);
    folder_close(&folder);
    return status;
}

enum status command_slurm_cancel(const struct arguments *arguments, struct error *error) {
    struct folder folder = {0};
    enum status status = folder_open(arguments->operands[0], true, &folder, error);
    if (status == STATUS_OK)
        status = cluster_cancel(&folder, console_listener(), error);
    folder_close(&folder);
    return status;
}
