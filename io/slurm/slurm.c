// Builds their command lines, and reads what they print.
#include "io/slurm/slurm.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"

// Variables that would change what a command sees, or which cluster it asks.
static const char *const FILTERS[] = {"SQUEUE_", "SCANCEL_", "SINFO_", "SLURM_CLUSTERS", NULL};

// Variables that are meant for the array alone.
static const char *const TASK_REQUESTS[] = {
    "SBATCH_GRES", "SBATCH_GPU", "SBATCH_TRES", "SBATCH_MEM_PER_GPU", "SBATCH_CPUS_PER_GPU", "SBATCH_ARRAY_INX", NULL};
static const char *const NOTHING[] = {NULL};

const char *slurm_cluster_of(const char *job) {
    return strchr(job, ';') ? strchr(job, ';') + 1 : "";
}

static struct words command(const char *program, const char *cluster) {
    struct words words = {0};
    words_add(&words, "%s", program);
    if (*cluster)
        words_add(&words, "--clusters=%s", cluster);
    return words;
}

// The number after the "=" that follows `key`, or else `usual`.
static int setting_of(const char *config, const char *key, int usual) {
    const char *at = strcasestr(config, key), *sign = at ? strchr(at, '=') : NULL;
    return sign ? (int)strtol(sign + 1, NULL, 10) : usual;
}

enum status slurm_array_limit(const char *cluster, int *limit, const char **setting, struct error *error) {
    struct words words = command("scontrol", cluster);
    struct text output = {0};
    words_add(&words, "show");
    words_add(&words, "config");
    const enum status status = process_run(&words, FILTERS, &output, error);
    if (status == STATUS_OK) {
        const int size = setting_of(output.data, "\nMaxArraySize", 1001),
                  tasks = setting_of(output.data, "max_array_tasks=", size);
        *limit = tasks < size ? tasks : size;
        *setting = tasks < size ? "max_array_tasks" : "MaxArraySize";
    }
    text_free(&output);
    return status;
}

// Reads [DAYS-][HOURS:]MINUTES:SECONDS. Anything else, such as "infinite", gives 0.
static long minutes_in(char *time) {
    const long days = strchr(time, '-') ? strtol(strsep(&time, "-"), NULL, 10) : 0;
    long minutes = 0;
    while (strchr(time, ':'))
        minutes = 60 * minutes + strtol(strsep(&time, ":"), NULL, 10);
    return 24L * 60 * days + minutes;
}

enum status slurm_fit_time(const char *clusters, const char *partitions, int *minutes, struct error *error) {
    struct words words = command("sinfo", clusters);
    struct text output = {0};
    words_add(&words, "--noheader");
    words_add(&words, "--format=%%P %%l");
    words_add(&words, "%s%s", *partitions ? "--partition=" : "--all", partitions);
    const enum status status = process_run(&words, FILTERS, &output, error);
    for (char *rest = output.data, *line; status == STATUS_OK && (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");
        const long limit = line && (*partitions || strchr(name, '*')) ? minutes_in(line) : 0;
        if (limit > 0 && limit < *minutes)
            *minutes = (int)limit;
    }
    text_free(&output);
    return status;
}

enum status slurm_submit(struct words *options, bool gpus, struct phrase *job, struct error *error) {
    struct words words = command("sbatch", "");
    struct text output = {0};
    words_add(&words, job ? "--parsable" : "--test-only");
    words_add_all(&words, options);
    words_free(options);
    enum status status = process_run(&words, gpus ? NOTHING : TASK_REQUESTS, &output, error);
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

bool slurm_lacks_nodes(const struct error *refusal) {
    return strstr(refusal->text, "node configuration is not available") ||
           strstr(refusal->text, "node not available") || strstr(refusal->text, "nodes are busy");
}

// Names and paths may hold spaces and line breaks, so ASCII's own separators part the fields and the entries.
#define FIELD "\037"
#define ENTRY "\036"

static bool take_entry(char *text, const char *cluster, struct slurm_entry *entry) {
    const char *number = strsep(&text, FIELD), *task = strsep(&text, FIELD);
    int64_t job;
    entry->state = strsep(&text, FIELD);
    entry->reason = strsep(&text, FIELD);
    entry->name = strsep(&text, FIELD);
    entry->script = text;
    if (strchr(number, '\n')) // after the last entry's line, or one that names the cluster
        number = strrchr(number, '\n') + 1;
    if (!text || !parse_integer(number, 1, INT64_MAX, &job))
        return false;
    if (!parse_integer(task, 0, INT32_MAX, &entry->task))
        entry->task = -1;
    entry->id = phrase_format("%s%s%s", number, *cluster ? ";" : "", cluster);
    return true;
}

// By user and not by job, since squeue takes a job that it has forgotten for an error.
enum status slurm_list(const char *cluster, slurm_visitor *visit, void *context, struct error *error) {
    struct words words = command("squeue", cluster);
    struct text output = {0};
    words_add(&words, "--noheader");
    words_add(&words, "--all");
    words_add(&words, "--array");
    words_add(&words, "--user=%u", getuid());
    words_add(&words, "--format=%s", "%F" FIELD "%K" FIELD "%T" FIELD "%r" FIELD "%j" FIELD "%o" ENTRY);
    enum status status = process_run(&words, FILTERS, &output, error);
    for (char *rest = output.data, *text; status == STATUS_OK && (text = strsep(&rest, ENTRY));) {
        struct slurm_entry entry;
        if (take_entry(text, cluster, &entry))
            status = visit(context, &entry, error);
    }
    text_free(&output);
    return status;
}

enum status slurm_cancel(const char *job, struct error *error) {
    struct words words = command("scancel", slurm_cluster_of(job));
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
    struct words words = command("squeue", "");
    struct text output = {0};
    words_add(&words, "--noheader");
    words_add(&words, "--jobs=%s", name.text);
    words_add(&words, "--format=%%T");
    enum status status = process_run(&words, FILTERS, &output, error);
    if (status == STATUS_OK && strcmp(output.data, "RUNNING\n") != 0)
        status = FAIL(error, STATUS_FAILED, "Slurm is already ending the job");
    text_free(&output);
    TRY(status);
    words = command("scontrol", "");
    words_add(&words, "requeue");
    words_add(&words, "%s", name.text);
    return process_run(&words, FILTERS, NULL, error);
}
