// Paths and users' options go to sbatch as words of its command line, and never into #SBATCH lines, where they could
// not be quoted safely.
#include "pipelines/slurm/scripts.h"

#include "pipelines/slurm/options.h"

static void add_variable(struct text *script, const char *name, const char *value) {
    if (!value)
        return;
    text_printf(script, "export %s=", name);
    text_add_shell_word(script, value);
    text_add(script, "\n", 1);
}

// A job may get none of the submitter's environment, or that of a later resume. Others can read a script, so it holds
// nothing that may be secret.
static void add_environment(struct text *script, const char *model_cache) {
    static const char *const carried[] = {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "FATSEQ_KERNELS", "FATSEQ_SOFTMAX"};
    add_variable(script, "HF_HUB_CACHE", model_cache);
    for (size_t i = 0; i < sizeof carried / sizeof *carried; i++)
        add_variable(script, carried[i], system_variable(carried[i]));
}

enum status script_compose(const struct folder *folder, enum job_kind kind, const struct words *options,
                           const char *model_cache, struct text *script, struct error *error) {
    static const char *const purposes[JOB_KINDS] = {
        [JOB_PLAN] = "Checks the input, and writes each shard's piece of it.",
        [JOB_TASKS] =
            "Embeds the shard that SLURM_ARRAY_TASK_ID names. Before a time limit it commits and requeues itself.",
        [JOB_MERGE] = "Merges the shards, verifies the result, and only then removes them.",
    };
    char program[PATH_MAX];
    TRY(path_of_program(program, error));
    text_printf(script,
                "#!/bin/sh\n# %s\n#SBATCH --job-name=fatseq-%s\n#SBATCH --open-mode=append\n#SBATCH --requeue\n%s",
                purposes[kind], JOB_NAMES[kind], kind == JOB_PLAN ? "" : "#SBATCH --signal=B:USR1@60\n");
    if (kind != JOB_MERGE)
        add_environment(script, model_cache);
    text_printf(script, "exec ");
    text_add_shell_word(script, program);
    text_printf(script, " slurm %s ", JOB_NAMES[kind]);
    text_add_shell_word(script, folder->database);
    text_add_words(script, options);
    text_add(script, "\n", 1);
    return script->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

// Slurm expands % anywhere in the name of a log.
static void add_log(struct words *words, const struct folder *folder, enum job_kind kind) {
    struct text path = {0};
    for (const char *at = folder->path; *at; at++)
        text_add(&path, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    words->failed |= path.failed;
    if (!path.failed)
        words_add(words, "--output=%s/%s.log", path.data, kind == JOB_TASKS ? "%a" : JOB_NAMES[kind]);
    text_free(&path);
}

static bool sets_own_time(const struct folder *folder, enum job_kind kind) {
    return kind != JOB_TASKS && !options_find(&folder->side_options, "--time", 't');
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

// Slurm holds a job for ever that asks for more than its partition allows. It may lower the limit to --time-min, to fit
// a QOS or a gap in its schedule, so that is the time that the work needs.
static void add_time(struct words *words, const struct folder *folder, enum job_kind kind, int most) {
    const int usual = kind == JOB_MERGE ? folder->merge_minutes : UNPLANNED_MINUTES,
              minutes = smaller(usual > folder->least_minutes ? usual : folder->least_minutes, most ? most : INT_MAX);
    words_add(words, "--time=%d", minutes);
    words_add(words, "--time-min=%d", smaller(folder->least_minutes, minutes));
}

struct words script_options(const struct folder *folder, enum job_kind kind, struct placement placement) {
    struct words words = {0};
    add_log(&words, folder, kind);
    if (sets_own_time(folder, kind))
        add_time(&words, folder, kind, placement.most_minutes);
    options_pass_on(kind == JOB_TASKS ? &folder->task_options : &folder->side_options, &words);
    if (placement.cluster && *placement.cluster)
        words_add(&words, "--clusters=%s", placement.cluster);
    if (placement.tasks)
        words_add(&words, "--array=%s%s", placement.tasks,
                  folder->throttle ? phrase_format("%%%d", folder->throttle).text : "");
    if (placement.after)
        words_add(&words, "--dependency=%s", placement.after);
    if (placement.after && kind == JOB_TASKS)
        words_add(&words, "--kill-on-invalid-dep=yes");
    return words;
}

enum status script_fit_time(const struct folder *folder, enum job_kind kind, struct placement *placement,
                            struct error *error) {
    if (!sets_own_time(folder, kind))
        return STATUS_OK;
    const bool pinned = placement->cluster && *placement->cluster;
    placement->most_minutes = INT_MAX;
    return slurm_fit_time(pinned ? placement->cluster : options_clusters(&folder->side_options),
                          options_partitions(&folder->side_options), &placement->most_minutes, error);
}
