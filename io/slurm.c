// Builds their command lines, and reads what they print.
#include "io/slurm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"

static const char *const NOTHING[] = {NULL}, *const GPU_REQUESTS[] = {"SBATCH_GRES", "SBATCH_GPU", "SBATCH_MEM_PER_GPU",
                                                                      "SBATCH_CPUS_PER_GPU", NULL};
static const char *const FILTERS[] = {"SQUEUE_", "SCANCEL_", NULL};

// `job` may be NULL.
static struct words command(const char *program, const char *job) {
    struct words words = {0};
    words_add(&words, "%s", program);
    if (job && strchr(job, ';'))
        words_add(&words, "--clusters=%s", strchr(job, ';') + 1);
    return words;
}

enum status slurm_array_limit(int *limit, struct error *error) {
    struct words words = command("scontrol", NULL);
    struct text output = {0};
    words_add(&words, "show");
    words_add(&words, "config");
    const enum status status = process_run(&words, NOTHING, &output, error);
    const char *key = status == STATUS_OK ? strstr(output.data, "\nMaxArraySize") : NULL,
               *sign = key ? strchr(key, '=') : NULL;
    *limit = sign ? (int)strtol(sign + 1, NULL, 10) : 1001;
    text_free(&output);
    return status;
}

enum status slurm_submit(struct words *options, bool gpus, struct phrase *job, struct error *error) {
    struct words words = command("sbatch", NULL);
    struct text output = {0};
    words_add(&words, job ? "--parsable" : "--test-only");
    words_add_all(&words, options);
    words_free(options);
    enum status status = process_run(&words, gpus ? NOTHING : GPU_REQUESTS, &output, error);
    if (status == STATUS_OK && job) {
        *job = (struct phrase){""};
        for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));) { // a site's own wrapper may print more
            const size_t digits = strspn(line, "0123456789");
            *job = digits && (!line[digits] || line[digits] == ';') ? phrase_format("%s", line) : *job;
        }
        if (!*job->text)
            status = FAIL(error, STATUS_FAILED, "sbatch gave no job id");
    }
    text_free(&output);
    return status;
}

static bool add_queued(char *line, struct slurm_queue *queue) {
    int64_t job, task;
    const char *first = strsep(&line, " "), *second = strsep(&line, " "), *state = strsep(&line, " ");
    if (!line || !parse_integer(first, 1, INT64_MAX, &job))
        return true; // a line that names the cluster
    struct queued *queued = ARRAY_ADD(&queue->jobs);
    if (!queued)
        return false;
    *queued = (struct queued){job, parse_integer(second, 0, INT32_MAX, &task) ? task : -1, "", ""};
    (void)snprintf(queued->state, sizeof queued->state, "%s", state); // long ones are cut
    (void)snprintf(queued->reason, sizeof queued->reason, "%s", line);
    return true;
}

// By user and not by job, since squeue takes a job that it has forgotten for an error.
enum status slurm_list(const char *job, struct slurm_queue *queue, struct error *error) {
    struct words words = command("squeue", job);
    struct text output = {0};
    words_add(&words, "--noheader");
    words_add(&words, "--all");
    words_add(&words, "--array");
    words_add(&words, "--user=%u", getuid());
    words_add(&words, "--format=%%F %%K %%T %%r");
    enum status status = process_run(&words, FILTERS, &output, error);
    for (char *rest = output.data, *line; status == STATUS_OK && (line = strsep(&rest, "\n"));)
        status = add_queued(line, queue) ? STATUS_OK : FAIL_NO_MEMORY(error);
    text_free(&output);
    return status;
}

enum status slurm_cancel(const char *job, struct error *error) {
    struct words words = command("scancel", job);
    words_add(&words, "%.*s", (int)strcspn(job, ";"), job);
    return process_run(&words, FILTERS, NULL, error);
}

// The last task of an array has the array's own SLURM_JOB_ID, which would requeue all the tasks.
enum status slurm_requeue_self(struct error *error) {
    const char *array = system_variable("SLURM_ARRAY_JOB_ID"), *task = system_variable("SLURM_ARRAY_TASK_ID"),
               *job = system_variable("SLURM_JOB_ID");
    if (!job)
        return FAIL(error, STATUS_FAILED, "this is not a Slurm job");
    const struct phrase name = array && task ? phrase_format("%s_%s", array, task) : phrase_format("%s", job);
    struct words words = command("squeue", NULL);
    struct text output = {0};
    words_add(&words, "--noheader");
    words_add(&words, "--jobs=%s", name.text);
    words_add(&words, "--format=%%T");
    enum status status = process_run(&words, FILTERS, &output, error);
    if (status == STATUS_OK && strcmp(output.data, "RUNNING\n") != 0)
        status = FAIL(error, STATUS_FAILED, "Slurm is already ending the job");
    text_free(&output);
    TRY(status);
    words = command("scontrol", NULL);
    words_add(&words, "requeue");
    words_add(&words, "%s", name.text);
    return process_run(&words, NOTHING, NULL, error);
}
