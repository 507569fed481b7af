// Paths and users' options go to sbatch as words of its command line, and never into #SBATCH lines, where they could
// not be quoted safely.
#include "pipelines/cluster/scripts.h"

#include <stdlib.h>
#include <string.h>

#define PLAN_MINUTES 720

enum status script_compose(const struct folder *folder, enum job_kind kind, const struct words *options,
                           struct text *script, struct error *error) {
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

// Returns the value if word `i` is this option, in any of the ways to write it, or else NULL. `letter` may be 0.
static const char *value_of(const struct words *options, size_t i, const char *name, char letter) {
    const char *word = options->list.items[i], *next = i + 1 < options->list.count ? options->list.items[i + 1] : "";
    const size_t length = strlen(name);
    if (!strncmp(word, name, length) && (!word[length] || word[length] == '='))
        return word[length] ? word + length + 1 : next;
    return letter && word[0] == '-' && word[1] == letter ? (word[2] ? word + 2 : next) : NULL;
}

// The last one counts.
static const char *find_option(const struct words *options, const char *name, char letter) {
    const char *found = NULL;
    for (size_t i = 0; i < options->list.count; i++)
        found = value_of(options, i, name, letter) ? value_of(options, i, name, letter) : found;
    return found;
}

// With --time-min, Slurm lowers the limit to what the partition allows.
struct words script_options(const struct folder *folder, enum job_kind kind, const char *tasks, const char *after) {
    struct words words = {0};
    add_log(&words, folder, kind);
    if (kind != JOB_TASKS && !find_option(&folder->side_options, "--time", 't')) {
        words_add(&words, "--time=%d", kind == JOB_MERGE ? folder->merge_minutes : PLAN_MINUTES);
        words_add(&words, "--time-min=5");
    }
    words_add_all(&words, kind == JOB_TASKS ? &folder->task_options : &folder->side_options);
    if (kind == JOB_TASKS)
        words_add(&words, "--array=%s%s", tasks, folder->throttle ? phrase_format("%%%d", folder->throttle).text : "");
    if (after)
        words_add(&words, "--dependency=%s", after);
    if (after && kind == JOB_TASKS)
        words_add(&words, "--kill-on-invalid-dep=yes");
    return words;
}

void options_inherit(const struct words *task_options, bool placement, struct words *side) {
    static const struct {
        const char *name;
        char letter;
        bool placement;
    } inherited[] = {{"--account", 'A', false},  {"--clusters", 'M', false}, {"--mail-user", 0, false},
                     {"--mail-type", 0, false},  {"--export", 0, false},     {"--wckey", 0, false},
                     {"--partition", 'p', true}, {"--qos", 'q', true},       {"--reservation", 0, true}};
    for (size_t i = 0; i < sizeof inherited / sizeof *inherited; i++) {
        const char *value = find_option(task_options, inherited[i].name, inherited[i].letter);
        if (value && inherited[i].placement == placement && !find_option(side, inherited[i].name, inherited[i].letter))
            words_add(side, "%s=%s", inherited[i].name, value);
    }
}

bool options_ask_for_gpus(const struct words *options) {
    const char *resources = find_option(options, "--gres", 0);
    return (resources && strstr(resources, "gpu")) || find_option(options, "--gpus", 'G') ||
           find_option(options, "--gpus-per-node", 0) || find_option(options, "--gpus-per-task", 0);
}

int options_cpus(const struct words *options) {
    const char *given = find_option(options, "--cpus-per-task", 'c');
    int64_t cpus;
    return given && parse_integer(given, 1, 4096, &cpus) ? (int)cpus : 1;
}

enum status options_check(const struct words *options, struct error *error) {
    if (options->list.count && options->list.items[0][0] != '-')
        return FAIL(error, STATUS_USAGE, "\"%s\" is no option of sbatch's; the inputs go before the --",
                    options->list.items[0]);
    if (find_option(options, "--array", 'a') || find_option(options, "--wrap", 0) ||
        find_option(options, "--output", 'o') || find_option(options, "--error", 'e'))
        return FAIL(error, STATUS_USAGE,
                    "fatseq sets sbatch's --array, script and logs itself; use --shards and --throttle, and put "
                    "fatseq's options before the --");
    return STATUS_OK;
}
