// sbatch takes any unambiguous start of a long option, and letters in a bundle such as -HQ.
#include "pipelines/slurm/options.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

#define SWITCHES "HOQsvW" // the letters that take no value

static bool is_long_option(const char *word, const char *name) {
    const size_t length = strcspn(word, "=");
    return length > 2 && !strncmp(word, name, length);
}

// How many characters of a word are its dash and the switches after it.
static size_t switches_in(const char *word) {
    return word[0] == '-' ? 1 + strspn(word + 1, SWITCHES) : 0;
}

const char *options_find(const struct words *options, const char *name, char letter) {
    const char *found = NULL;
    for (size_t i = 0; i < options->list.count; i++) {
        const char *word = options->list.items[i], *rest = word + switches_in(word),
                   *next = i + 1 < options->list.count ? options->list.items[i + 1] : "";
        if (is_long_option(word, name))
            found = strchr(word, '=') ? strchr(word, '=') + 1 : next;
        else if (letter && rest > word && *rest == letter)
            found = rest[1] ? rest + 1 : next;
    }
    return found;
}

enum status options_check(const struct words *options, struct error *error) {
    if (options->list.count && options->list.items[0][0] != '-')
        return FAIL(error, STATUS_USAGE, "\"%s\" is no option of sbatch's; the inputs go before the --",
                    options->list.items[0]);
    if (options_find(options, "--array", 'a') || options_find(options, "--wrap", 0) ||
        options_find(options, "--output", 'o') || options_find(options, "--error", 'e'))
        return FAIL(error, STATUS_USAGE,
                    "fatseq sets sbatch's --array, script and logs itself; use ‹shards› and ‹throttle›, and put "
                    "fatseq's options before the --");
    if (options_find(options, "--test-only", 0) || options_find(options, "--help", 'h') ||
        options_find(options, "--usage", 0) || options_find(options, "--version", 'V'))
        return FAIL(error, STATUS_USAGE,
                    "sbatch submits nothing with --test-only, --help, --usage or --version; drop it, or put ‹dry-run› "
                    "before the --");
    for (size_t i = 0; i < options->list.count; i++) {
        json_t *saved = json_string(options->list.items[i]);
        if (!saved)
            return FAIL(error, STATUS_USAGE, "word %zu of sbatch's options is not UTF-8; write it another way", i + 1);
        json_decref(saved);
    }
    return STATUS_OK;
}

static const struct {
    const char *name, *variable;
    char letter;
    bool is_list; // of resources, and not a number of GPUs
} GPU_OPTIONS[] = {
    {"--gres", "SBATCH_GRES", 0, true},
    {"--tres-per-task", "SBATCH_TRES_PER_TASK", 0, true},
    {"--gpus", "SBATCH_GPUS", 'G', false},
    {"--gpus-per-node", "SBATCH_GPUS_PER_NODE", 0, false},
    {"--gpus-per-socket", "SBATCH_GPUS_PER_SOCKET", 0, false},
    {"--gpus-per-task", "SBATCH_GPUS_PER_TASK", 0, false},
};
enum { GPU_OPTION_COUNT = sizeof GPU_OPTIONS / sizeof *GPU_OPTIONS };

void options_take_variables(struct words *options) {
    const bool asks = options_ask_for_gpus(options);
    for (int i = 0; !asks && i < GPU_OPTION_COUNT; i++) {
        const char *value = system_variable(GPU_OPTIONS[i].variable);
        if (value && !options_find(options, GPU_OPTIONS[i].name, GPU_OPTIONS[i].letter))
            words_add(options, "%s=%s", GPU_OPTIONS[i].name, value);
    }
    if (*options_clusters(options) && !options_find(options, "--clusters", 'M'))
        words_add(options, "--clusters=%s", options_clusters(options));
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
        const char *value = options_find(task_options, inherited[i].name, inherited[i].letter);
        if (value && inherited[i].placement == placement && !options_find(side, inherited[i].name, inherited[i].letter))
            words_add(side, "%s=%s", inherited[i].name, value);
    }
}

void options_pass_on(const struct words *options, struct words *words) {
    words->failed |= options->failed;
    for (size_t i = 0; i < options->list.count; i++) {
        const char *word = options->list.items[i];
        struct text kept = {0};
        text_add(&kept, "", 0);
        for (size_t at = 0, switches = switches_in(word); word[at]; at++)
            text_add(&kept, word + at, at >= switches || word[at] != 'Q');
        words->failed |= kept.failed;
        const bool only_quiet = is_long_option(word, "--quiet") || (kept.length == 1 && word[1]);
        if (!kept.failed && !only_quiet)
            words_add(words, "%s", kept.data);
        text_free(&kept);
    }
}

static const char *first_of(const char *a, const char *b, const char *c) {
    return a ? a : b ? b : c ? c : "";
}

const char *options_clusters(const struct words *options) {
    return first_of(options_find(options, "--clusters", 'M'), system_variable("SBATCH_CLUSTERS"),
                    system_variable("SLURM_CLUSTERS"));
}

const char *options_partitions(const struct words *options) {
    return first_of(options_find(options, "--partition", 'p'), system_variable("SBATCH_PARTITION"), NULL);
}

// Of a request like 2, a100:2 or gpu:a100=2. Without a number at its end it is 1.
static int64_t count_in(const char *request) {
    const char *end = request + strcspn(request, ","), *last = end;
    while (last > request && !strchr(":=", last[-1]))
        last--;
    int64_t count;
    return parse_integer(phrase_format("%.*s", (int)(end - last), last).text, 0, INT32_MAX, &count) ? count : 1;
}

// How many of a resource there are in a list like cpu=4,gres/gpu:2, which may be NULL.
static int64_t count_of(const char *resource, const char *list) {
    int64_t count = 0;
    for (const char *at = list; at && *at; at += strcspn(at, ","), at += *at == ',') {
        if (!strncmp(at, "gres/", 5) || !strncmp(at, "gres:", 5))
            at += 5;
        if (strcspn(at, ":=,") == strlen(resource) && !strncmp(at, resource, strlen(resource)))
            count += count_in(at);
    }
    return count;
}

// A shard and an MPS share are parts of a GPU.
bool options_ask_for_gpus(const struct words *options) {
    for (int i = 0; i < GPU_OPTION_COUNT; i++) {
        const char *value = options_find(options, GPU_OPTIONS[i].name, GPU_OPTIONS[i].letter);
        if (GPU_OPTIONS[i].is_list ? count_of("gpu", value) || count_of("shard", value) || count_of("mps", value)
                                   : value && count_in(value))
            return true;
    }
    return false;
}

int options_cpus(const struct words *options) {
    const char *given = options_find(options, "--cpus-per-task", 'c');
    const int64_t cpus = given ? count_in(given) : count_of("cpu", options_find(options, "--tres-per-task", 0));
    return cpus >= 1 && cpus <= 4096 ? (int)cpus : 1;
}
