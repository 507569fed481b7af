// fatseq slurm plan, task and merge: the commands in the jobs' scripts
#include "app/commands.h"
#include "app/console.h"
#include "pipelines/slurm/job.h"
#include "pipelines/slurm/plan.h"

typedef enum status job_body(const struct arguments *arguments, struct folder *folder, const struct observer *console,
                             struct error *error);

static enum status in_folder(const struct arguments *arguments, job_body *body, struct error *error) {
    struct folder folder = {0};
    const struct observer *console;
    TRY(console_observer(false, &console, error));
    enum status status = folder_open(arguments->operands[0], false, &folder, error);
    if (status == STATUS_OK)
        status = body(arguments, &folder, console, error);
    folder_close(&folder);
    return status;
}

static struct request request_of(const struct arguments *arguments, const struct folder *folder) {
    struct request request = flags_request(arguments);
    if (!request.settings[SETTING_CONTEXT])
        request.settings[SETTING_CONTEXT] = folder_context(folder);
    return request;
}

static enum status run_plan(const struct arguments *arguments, struct folder *folder, const struct observer *console,
                            struct error *error) {
    struct plan_options options = {.strict = arguments->values[FLAG_STRICT]};
    const struct observer *observer;
    struct run_config config;
    if (folder_is_planned(folder))
        return STATUS_OK;
    TRY(flags_inputs(arguments, 1, &options.inputs, error));
    TRY(job_begin(folder_file(folder, "plan", ".state"), console, &observer, error));
    const enum status status = run_config_make(request_of(arguments, folder), NULL, NULL, observer, &config, error);
    return job_end(folder, status == STATUS_OK ? plan(folder, &config, &options, observer, error) : status, error);
}

// A shard with failed records is still done, and the merge tells of them.
static enum status run_task(const struct arguments *arguments, struct folder *folder, const struct observer *console,
                            struct error *error) {
    struct embed_options options = {.request = request_of(arguments, folder),
                                    .devices = flags_devices(arguments),
                                    .command = arguments->command_line};
    const struct observer *observer;
    static struct task_files files; // the reading thread may outlive this call
    struct embed_summary summary;
    const double started = system_seconds();
    TRY(job_prepare_task(folder, &files, &options, error));
    TRY(job_begin(files.state, console, &observer, error));
    const enum status status = embed(&options, observer, &summary, error);
    if (summary.valid)
        say_summary(&summary, options.database, system_seconds() - started);
    return job_end(folder, status, error);
}

static enum status run_merge(const struct arguments *arguments, struct folder *folder, const struct observer *console,
                             struct error *error) {
    const struct observer *observer;
    struct store_counts counts = {0};
    if (folder_is_merged(folder))
        return STATUS_OK;
    TRY(job_begin(folder_file(folder, "merge", ".state"), console, &observer, error));
    TRY(job_end(folder, job_merge(folder, arguments->command_line, observer, &counts, error), error));
    job_tidy(folder);
    return conclude_merge(folder->database, &counts, observer, error);
}

enum status command_slurm_plan(const struct arguments *arguments, struct error *error) {
    return in_folder(arguments, run_plan, error);
}

enum status command_slurm_task(const struct arguments *arguments, struct error *error) {
    return in_folder(arguments, run_task, error);
}

enum status command_slurm_merge(const struct arguments *arguments, struct error *error) {
    return in_folder(arguments, run_merge, error);
}
