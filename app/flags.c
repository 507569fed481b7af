// Parses flags. Abbreviations are not accepted, since a later flag could make one ambiguous.
#include "app/flags.h"

#include <stdio.h>
#include <string.h>

#include "pipelines/input/split.h"

static const struct {
    const char *name, *value, *help;
    int64_t highest, usual; // for a number, which is at least 1; a default of 0 is described in the help
} FLAGS[FLAG_COUNT] = {
    [FLAG_OUTPUT] = {"output", "FILE", "the file to write", 0, 0},
    [FLAG_MODEL] = {"model", "MODEL", "a name from fatseq models, OWNER/REPO on the Hub, or a folder", 0, 0},
    [FLAG_DEVICE] = {"device", "DEVICE", "auto, cpu, cuda or cuda:N,... [auto: every GPU, else the CPU]", 0, 0},
    [FLAG_PRECISION] = {"precision", "P", "mixed, fp32 or fp8; the CPU always computes in fp32 [mixed]", 0, 0},
    [FLAG_LAYERS] = {"layers", "L,...", "numbers from 0, negative ones from the end, last or all [last]", 0, 0},
    [FLAG_LAYER] = {"layer", "L", "which of the stored layers [the highest]", 0, 0},
    [FLAG_POOL] = {"pool", "P", "mean, cls or max; embed takes several, with commas [mean]", 0, 0},
    [FLAG_PER_RESIDUE] = {"per-residue", NULL, "a vector for each residue, or each token of DNA", 0, 0},
    [FLAG_CONTEXT] = {"context", "C", "how a long sequence gets its one result: auto, full, local or windows [auto]", 0,
                      0},
    [FLAG_TOP_KEYS] = {"top-keys", "K", "attend to the strongest keys only: a count or a share (approximate)", 0, 0},
    [FLAG_TRIM] = {"trim", "T", "how to find those: tiles, which saves time, or exact, which costs it [tiles]", 0, 0},
    [FLAG_WINDOW] = {"window", "N", "cut sequences into regions of this many letters, each with its own row", 1 << 24,
                     0},
    [FLAG_STEP] = {"step", "N", "letters from one window's start to the next [the window]", INT32_MAX, 0},
    [FLAG_BED] = {"bed", "FILE", "embed these regions of the input", 0, 0},
    [FLAG_STRAND] = {"strand", "S", "forward, or both for their mean [forward]", 0, 0},
    [FLAG_SHARD] = {"shard", "I/N", "take only share I of N, from 0; fatseq merge joins them", 0, 0},
    [FLAG_IDS] = {"ids", "FILE", "only these, one a line, in this order [every record, in input order]", 0, 0},
    [FLAG_ID] = {"id", "ID", "take the query from the database itself", 0, 0},
    [FLAG_MEAN] = {"mean", NULL, "one row for each id or range: the mean of its rows", 0, 0},
    [FLAG_HITS] = {"hits", "N", "how many for each query", 1 << 20, 10},
    [FLAG_METRIC] = {"metric", "M", "cosine, centred or standardised [standardised]", 0, 0},
    [FLAG_FORMAT] = {"format", "F", "table, tsv or json [table]", 0, 0},
    [FLAG_ALLOW_INCOMPLETE] = {"allow-incomplete", NULL, "use a database whose run has not finished", 0, 0},
    [FLAG_VERIFY] = {"verify", NULL, "read the whole file, and check it for damage", 0, 0},
    [FLAG_SHARDS] = {"shards", "N", "how many tasks", MOST_SHARDS, 0},
    [FLAG_TASK_TIME] = {"task-time", "T", "or as many as take about this long each, like 30m or 2h", 0, 0},
    [FLAG_THROTTLE] = {"throttle", "N", "run at most this many tasks at once [no limit]", MOST_SHARDS, 0},
    [FLAG_PLAN_JOB] = {"plan-job", NULL, "split the input in a job of its own, and not here", 0, 0},
    [FLAG_NO_MERGE] = {"no-merge", NULL, "leave the shards as databases of their own", 0, 0},
    [FLAG_MERGE_SBATCH] = {"merge-sbatch", "OPTIONS",
                           "sbatch options for the jobs that plan and merge, as --merge-sbatch='-p cpu'", 0, 0},
    [FLAG_DRY_RUN] = {"dry-run", NULL, "print the scripts, and do nothing", 0, 0},
    [FLAG_MUTATIONS] = {"mutations", "FILE", "a list, or a table with a column named mutant [every substitution]", 0,
                        0},
    [FLAG_METHOD] = {"method", "M", "masked-marginals, wt-marginals or pseudo-perplexity [masked-marginals]", 0, 0},
    [FLAG_OFFSET] = {"offset", "N", "the number that the mutations give the first residue [1]", 0, 0},
    [FLAG_MASK_EVERY] = {"mask-every", "N", "mask every Nth residue at once, for N passes in all [one at a time]",
                         INT32_MAX, 0},
    [FLAG_REPLACE] = {"replace", NULL, "drop the records of earlier inputs, and reuse their vectors", 0, 0},
    [FLAG_REUSE] = {"reuse", "DB", "take DB's settings, and copy those of its vectors that --context leaves the same",
                    0, 0},
    [FLAG_ALPHABET] = {"alphabet", "A", "protein or dna [judged from each file's letters]", 0, 0},
    [FLAG_MAX_LENGTH] = {"max-length", "N",
                         "skip sequences with more letters [16,777,216; 262,144 tokens of DNA or full attention]",
                         MOST_LETTERS, 0},
    [FLAG_HEAD_SIZE] = {"head-size", "N", "attention: 16, 24, 32, 48, 64 or 128 [each in turn]", 128, 0},
    [FLAG_HEADS] = {"heads", "N", "attention: how many heads", 256, 20},
    [FLAG_LENGTH] = {"length", "N", "tokens in a sequence [attention: 16384 on a GPU, else 2048; model: 512]", 1 << 22,
                     0},
    [FLAG_KERNELS] = {"kernels", "K", "hopper or mma; avx512, avx2 or portable [the best for the device]", 0, 0},
    [FLAG_SOFTMAX] = {"softmax", "S", "auto, anchored, online, classic, flash-t, auto-unpacked, ... [auto]", 0, 0},
    [FLAG_BATCH_TOKENS] = {"batch-tokens", "N", "tokens in a batch [chosen from free memory]", 1 << 24, 0},
    [FLAG_THREADS] = {"threads", "N", "CPU threads [one for each core]", 1024, 0},
    [FLAG_STRICT] = {"strict", NULL, "exit with status 3 if any record is skipped", 0, 0},
    [FLAG_JSON] = {"json", NULL, "print the result as JSON", 0, 0},
    [FLAG_QUIET] = {"quiet", NULL, "print only errors", 0, 0},
    [FLAG_HELP] = {"help", NULL, "show this help", 0, 0},
};

static const char LETTERS[FLAG_COUNT] = {[FLAG_OUTPUT] = 'o', [FLAG_HITS] = 'k', [FLAG_HELP] = 'h'};

// *value is what follows "=" or a letter, or NULL.
static enum status find_flag(const char *command, uint64_t accepted, const char *word, int *flag, const char **value,
                             struct error *error) {
    const bool is_long = word[1] == '-';
    const int length = (int)strcspn(word, "=");
    const struct phrase name = phrase_format("%.*s", length - 1 - is_long, word + 1 + is_long);
    const char *similar = NULL;
    for (*flag = 0; *flag < FLAG_COUNT; ++*flag) {
        if (!(accepted >> *flag & 1))
            continue;
        if (is_long ? !strcmp(name.text, FLAGS[*flag].name)
                    : word[1] == LETTERS[*flag] && strcmp(name.text, "output") != 0) {
            *value = is_long ? (word[length] ? word + length + 1 : NULL) : (word[2] ? word + 2 : NULL);
            return STATUS_OK;
        }
        if (!similar &&
            (is_misspelling(name.text, FLAGS[*flag].name) || strstr(FLAGS[*flag].name, name.text) == FLAGS[*flag].name))
            similar = FLAGS[*flag].name;
    }
    return similar
               ? FAIL(error, STATUS_USAGE, "%s has no option %.*s; did you mean --%s?", command, length, word, similar)
               : FAIL(error, STATUS_USAGE, "%s has no option %.*s; see fatseq %s --help", command, length, word,
                      command);
}

static enum status set_flag(int flag, const char *value, struct arguments *arguments, struct error *error) {
    if (!FLAGS[flag].value && value)
        return FAIL(error, STATUS_USAGE, "--%s takes no value", FLAGS[flag].name);
    if (FLAGS[flag].value && (!value || !*value))
        return FAIL(error, STATUS_USAGE, "--%s needs a value: %s", FLAGS[flag].name, FLAGS[flag].help);
    if (FLAGS[flag].highest && (!value || !parse_integer(value, 1, FLAGS[flag].highest, &arguments->numbers[flag])))
        return FAIL(error, STATUS_USAGE, "--%s takes a whole number from 1 to %lld, not \"%s\"", FLAGS[flag].name,
                    (long long)FLAGS[flag].highest, value ? value : "");
    arguments->values[flag] = value ? value : "";
    return STATUS_OK;
}

enum status flags_parse(const char *command, uint64_t accepted, char **words, int count, struct arguments *arguments,
                        struct error *error) {
    arguments->operands = words;
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        arguments->numbers[flag] = FLAGS[flag].usual;
    bool only_operands = false;
    for (int i = 0; i < count; i++) {
        int flag;
        const char *value;
        if (only_operands || words[i][0] != '-' || !words[i][1] ||
            !strncmp(words[i], "-- ", 3)) /* SQL may start so */ {
            words[arguments->operand_count++] = words[i];
            arguments->before_dashes +=
                !only_operands || !(accepted & WITH(THROTTLE)); // only those that call sbatch take this
        } else if (!strcmp(words[i], "--")) {
            only_operands = true;
        } else {
            TRY(find_flag(command, accepted, words[i], &flag, &value, error));
            if (!value && FLAGS[flag].value && i + 1 < count && strncmp(words[i + 1], "--", 2) != 0)
                value = words[++i];
            TRY(set_flag(flag, value, arguments, error));
        }
    }
    return STATUS_OK;
}

struct flag_help flag_describe(enum flag flag) {
    struct flag_help help = {FLAGS[flag].name, FLAGS[flag].value, LETTERS[flag], ""};
    const struct phrase number = phrase_format("%lld", (long long)FLAGS[flag].usual);
    const char *usual = flag == FLAG_MODEL ? usual_model() : FLAGS[flag].usual ? number.text : NULL;
    (void)snprintf(help.text, sizeof help.text, usual ? "%s [%s]" : "%s%s", FLAGS[flag].help,
                   usual ? usual : ""); // a long one is cut
    return help;
}

void flags_restate(const struct arguments *arguments, uint64_t which, struct words *words) {
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        if (which >> flag & 1 && arguments->values[flag])
            words_add(words, "--%s%s%s", FLAGS[flag].name, FLAGS[flag].value ? "=" : "", arguments->values[flag]);
    }
}

struct collection_request flags_collection(const struct arguments *arguments, bool needs_complete) {
    const char *const *values = arguments->values;
    return (struct collection_request){arguments->operands[0],
                                       values[FLAG_LAYER],
                                       values[FLAG_POOL],
                                       values[FLAG_PER_RESIDUE] != NULL,
                                       needs_complete && !values[FLAG_ALLOW_INCOMPLETE],
                                       .is_thorough = needs_complete};
}

enum status flags_inputs(const struct arguments *arguments, int first, struct input_options *inputs,
                         struct error *error) {
    const char *alphabet = arguments->values[FLAG_ALPHABET];
    if (alphabet && strcmp(alphabet, PROTEIN.name) != 0 && strcmp(alphabet, DNA.name) != 0)
        return FAIL(error, STATUS_USAGE, "--alphabet is protein or dna, not \"%s\"", alphabet);
    *inputs = (struct input_options){arguments->operands + first, arguments->before_dashes - first,
                                     arguments->values[FLAG_BED], alphabet, arguments->numbers[FLAG_MAX_LENGTH]};
    return STATUS_OK;
}

struct output_request flags_request(const struct arguments *arguments) {
    const char *const *values = arguments->values;
    return (struct output_request){values[FLAG_MODEL],
                                   values[FLAG_PRECISION],
                                   values[FLAG_LAYERS],
                                   values[FLAG_POOL],
                                   values[FLAG_CONTEXT],
                                   values[FLAG_TOP_KEYS],
                                   values[FLAG_TRIM],
                                   values[FLAG_WINDOW],
                                   values[FLAG_STEP],
                                   values[FLAG_STRAND],
                                   .per_residue = values[FLAG_PER_RESIDUE] != NULL};
}

struct device_options flags_devices(const struct arguments *arguments) {
    return (struct device_options){arguments->values[FLAG_DEVICE] ? arguments->values[FLAG_DEVICE] : "auto",
                                   (int)arguments->numbers[FLAG_THREADS],
                                   (int32_t)arguments->numbers[FLAG_BATCH_TOKENS]};
}

enum status flags_judge_skipped(const struct arguments *arguments, int64_t skipped, struct error *error) {
    if (arguments->values[FLAG_STRICT] && skipped)
        return FAIL(error, STATUS_BAD_INPUT, "%s skipped, and --strict allows none", as_things(skipped, "record").text);
    return STATUS_OK;
}
