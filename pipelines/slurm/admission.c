// Limits on a user's jobs are in a database that few may read, so sbatch --test-only is asked about arrays of the
// sizes that matter.
#include "pipelines/slurm/admission.h"

#include "pipelines/input/split.h"
#include "pipelines/slurm/options.h"
#include "pipelines/slurm/scripts.h"
#include "pipelines/slurm/survey.h"

// `tasks` is 0 for a job that is no array. With `job` it is really submitted, and does nothing.
static enum status try_job(const struct folder *folder, enum job_kind kind, int tasks, struct phrase *job,
                           struct error *error) {
    const struct phrase indices = phrase_format("0-%d", tasks - 1);
    struct placement placement = {.tasks = tasks ? indices.text : NULL};
    TRY(script_fit_time(folder, kind, &placement, error));
    struct words words = script_options(folder, kind, placement);
    if (job) {
        words_add(&words, "--output=/dev/null");
        words_add(&words, "--mail-type=NONE");
    }
    words_add(&words, "--wrap=true");
    return slurm_submit(&words, kind == JOB_TASKS, job, error);
}

static enum status refuse_if_impossible(void *job, const struct slurm_entry *entry, struct error *error) {
    if (!strcmp(entry->id.text, job) &&
        (!strcmp(entry->reason, "PartitionConfig") || !strcmp(entry->reason, "BadConstraints")))
        return FAIL(error, STATUS_FAILED, "no node of the partition has what sbatch's options ask for");
    return STATUS_OK;
}

// --test-only leaves out nodes that are drained or down, so it refuses a job that only has to wait in the same words as
// one that can never run. A real job tells them apart.
static enum status try_options(const struct folder *folder, enum job_kind kind, const struct observer *observer,
                               struct error *error) {
    struct phrase job;
    struct error cause;
    const enum status answer = try_job(folder, kind, kind == JOB_TASKS, NULL, error);
    if (answer == STATUS_OK || !slurm_lacks_nodes(error))
        return answer;
    TRY(try_job(folder, kind, 0, &job, error));
    const enum status status = slurm_list(slurm_cluster_of(job.text), refuse_if_impossible, job.text, error);
    if (slurm_cancel(job.text, &cause) != STATUS_OK)
        observer->note("warning: job %s, a trial that does nothing, is still queued: %s", job.text, cause.text);
    if (status == STATUS_OK)
        observer->note("warning: no node for the %s job is in service, so it will wait for one", JOB_NAMES[kind]);
    return status;
}

static enum status try_tasks(const struct folder *folder, const struct observer *observer, struct error *error) {
    if (try_options(folder, JOB_TASKS, observer, error) == STATUS_OK)
        return STATUS_OK;
    return FAIL(error, STATUS_FAILED, "%s; nothing was submitted%s", error->text,
                strstr(error->text, "PATH") ? "«other scheduler»" : "");
}

static enum status try_side(struct folder *folder, enum job_kind kind, const struct observer *observer,
                            struct error *error) {
    if (try_options(folder, kind, observer, error) == STATUS_OK)
        return STATUS_OK;
    options_inherit(&folder->task_options, true, &folder->side_options);
    if (try_options(folder, kind, observer, error) == STATUS_OK)
        return STATUS_OK;
    return FAIL(error, STATUS_FAILED, "for the %s job, which asks for no GPU, %s«merge options»", JOB_NAMES[kind],
                error->text);
}

// Slurm counts the jobs before it looks for nodes.
static bool has_room(const struct folder *folder, enum job_kind kind, int jobs, struct error *refusal) {
    return try_job(folder, kind, jobs, NULL, refusal) == STATUS_OK || slurm_lacks_nodes(refusal);
}

// The largest array that is taken, up to `wanted`. One task is known to be. If it is smaller, `refusal` says why.
static int largest_array(const struct folder *folder, int wanted, struct error *refusal) {
    int taken = 1;
    for (int refused = wanted + 1, size = wanted; taken + 1 < refused; size = (taken + refused) / 2) {
        struct error answer;
        if (has_room(folder, JOB_TASKS, size, &answer)) {
            taken = size;
        } else {
            refused = size;
            *refusal = answer;
        }
    }
    return taken;
}

// The plan and the merge count against the tasks' limit, unless their own options have room for more.
static enum status count_shards(const struct folder *folder, enum job_kind side, int *most, struct error *error) {
    const char *clusters = options_clusters(&folder->task_options), *setting = "limit";
    int limit = MOST_SHARDS;
    if (!strchr(clusters, ',') && strcmp(clusters, "all") != 0)
        TRY(slurm_array_limit(clusters, &limit, &setting, error));
    limit = limit < MOST_SHARDS ? limit : MOST_SHARDS;
    if (folder->shards > limit || !limit)
        return FAIL(error, STATUS_USAGE, "this cluster's %s allows %d tasks; ask for no more with ‹shards›", setting,
                    limit);

    struct error unimportant;
    const int shards = folder->shards ? folder->shards : limit, sides = folder->merges + folder->plans_in_job,
              wanted = shards + sides < limit ? shards + sides : limit, room = largest_array(folder, wanted, error);
    const bool shared = room < wanted && sides && !strstr(error->text, "array specification") &&
                        !has_room(folder, side, room + 1, &unimportant);
    *most = shared ? room - sides : room;
    *most = *most < shards ? *most : shards;
    if (*most >= folder->shards && *most > 0)
        return STATUS_OK;
    return FAIL(error, STATUS_FAILED,
                "Slurm's limits on jobs leave room for %s now, and for more %s; ask for fewer with ‹shards›, or wait "
                "for other jobs to end",
                as_things(*most > 0 ? *most : 0, "task").text, error->text);
}

// They would take the new folder for their own.
static enum status refuse_earlier_jobs(const struct folder *folder, struct error *error) {
    struct survey survey = {0};
    enum status status = survey_take(folder, &survey, error);
    if (status == STATUS_OK && survey.jobs.count)
        status = FAIL(error, STATUS_USAGE,
                      "job %s of an earlier submission of %s is still in the queue; scancel it, and let it end",
                      survey.jobs.items[0].id.text, folder->database);
    survey_free(&survey);
    return status;
}

enum status admission_ask(struct folder *folder, const struct observer *observer, int *most_shards,
                          struct error *error) {
    const enum job_kind side = folder->merges ? JOB_MERGE : JOB_PLAN;
    TRY(try_tasks(folder, observer, error));
    TRY(refuse_earlier_jobs(folder, error));
    if (folder_has_job(folder, side))
        TRY(try_side(folder, side, observer, error));
    return count_shards(folder, side, most_shards, error);
}
