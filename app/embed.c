// fatseq embed and fatseq index
#include "pipelines/embed/embed.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "app/commands.h"
#include "app/console.h"
#include "io/file/publish.h"
#include "io/text/json.h"

static int without_suffix(const char *name, int length, const char *const *suffixes) {
    for (; *suffixes; suffixes++) {
        const int cut = length - (int)strlen(*suffixes);
        if (cut > 0 && !strncasecmp(name + cut, *suffixes, length - cut))
            return cut;
    }
    return length;
}

// data/proteins.fasta.gz goes to proteins.sqlite, and its shard 2/8 to proteins.2-of-8.sqlite.
static enum status name_database(const struct arguments *arguments, struct shard_choice shard, char path[PATH_MAX],
                                 struct error *error) {
    static const char *const packings[] = {".gz", ".bgz", ".bgzf", NULL};
    static const char *const formats[] = {".fasta", ".fa", ".faa",   ".fas", ".fna", ".fsa",
                                          ".pep",   ".aa", ".fastq", ".fq",  ".txt", NULL};
    static const char *const exports[] = {".npy", ".npz", ".h5", ".hdf5", ".safetensors", ".pt", ".tsv", ".csv", NULL};
    const char *given = arguments->values[FLAG_OUTPUT], *input = arguments->operands[0];
    struct stat about;
    if (given && !strcmp(given, "-"))
        return FAIL(error, STATUS_USAGE, "a database cannot go to standard output; give -o a file's name");
    if (given && without_suffix(given, (int)strlen(given), exports) < (int)strlen(given) && stat(given, &about) != 0)
        return FAIL(
            error, STATUS_USAGE,
            "embed writes a SQLite database, so name one like -o X.sqlite; fatseq export then makes a matrix of it");
    if (given)
        return path_format(path, error, "%s", given);
    if (arguments->operand_count > 1 || !strcmp(input, "-") || (!stat(input, &about) && S_ISFIFO(about.st_mode)))
        return FAIL(error, STATUS_USAGE, "with %s, name the database with -o",
                    arguments->operand_count > 1 ? "several inputs" : "a pipe as input");
    const char *name = strrchr(input, '/') ? strrchr(input, '/') + 1 : input;
    const int length = without_suffix(name, without_suffix(name, (int)strlen(name), packings), formats);
    return path_format(path, error, "%.*s%s%s.sqlite", length, name, arguments->values[FLAG_INDEX] ? ".index" : "",
                       shard.count ? phrase_format(".%d-of-%d", shard.index, shard.count).text : "");
}

void say_summary(const struct embed_summary *s, const char *database, double seconds) {
    say("%s: %s in %s with %s on %s; peak memory %s%s", database, as_things(s->residues, s->unit).text,
        as_duration(seconds).text, s->model, s->engine.devices, as_bytes((double)system_peak_memory()).text,
        s->usage.peak_memory ? phrase_format(", and %s on the GPU", as_bytes((double)s->usage.peak_memory).text).text
                             : "");
    say("%s read = %s embedded + %s reused + %s skipped + %s failed%s", as_count(s->read).text,
        as_count(s->embedded).text, as_count(s->reused).text, as_count(s->skipped).text, as_count(s->failed).text,
        s->pending ? phrase_format(" + %s pending", as_count(s->pending).text).text : "");
}

static json_t *summary_json(const struct embed_summary *s, const char *database, double seconds) {
    // clang-format off
    return json_pack("{so so ss ss sI sI sI sI sI sI sI sf sf sI sI s{sf sf}}",
        "database", json_text(database), "model", json_text(s->model),
        "device", s->engine.devices, "precision", PRECISION_NAMES[s->engine.precision],
        "read", (json_int_t)s->read, "embedded", (json_int_t)s->embedded, "reused", (json_int_t)s->reused,
        "skipped", (json_int_t)s->skipped, "failed", (json_int_t)s->failed, "pending", (json_int_t)s->pending,
        "residues", (json_int_t)s->residues, "seconds", seconds, "model_seconds", s->model_seconds,
        "peak_memory", (json_int_t)system_peak_memory(), "peak_gpu_memory", (json_int_t)s->usage.peak_memory,
        "softmax_shares", "anchored", s->usage.anchored_share, "online", s->usage.online_share);
    // clang-format on
}

enum status command_embed(const struct arguments *arguments, struct error *error) {
    const double started = system_seconds();
    const bool quiet = arguments->values[FLAG_QUIET];
    char database[PATH_MAX];
    const struct observer *observer;
    struct embed_options options = {
        .request = flags_request(arguments),
        .database = database,
        .devices = flags_devices(arguments),
        .command = arguments->command_line,
        .reuse = arguments->values[FLAG_REUSE],
        .replace = arguments->values[FLAG_REPLACE],
        .without_log = arguments->values[FLAG_NO_WAL],
    };
    TRY(flags_inputs(arguments, 0, &options.inputs, error));
    if (arguments->values[FLAG_SHARD] && !shard_parse(arguments->values[FLAG_SHARD], &options.shard))
        return FAIL(error, STATUS_USAGE, "--shard is I/N, with I from 0 to N - 1, not \"%s\"",
                    arguments->values[FLAG_SHARD]);
    TRY(name_database(arguments, options.shard, database, error));
    if (options.shard.count && options.replace)
        return FAIL(error, STATUS_USAGE,
                    "a shard holds one split of the input, so it takes no --replace; delete it instead");
    if (options.reuse && path_is_same_file(options.reuse, options.database))
        return FAIL(error, STATUS_USAGE, "--reuse copies from %s into a new database; name that with -o",
                    options.reuse);
    TRY(console_observer(quiet, &observer, error));

    struct embed_summary summary;
    enum status status = embed(&options, observer, &summary, error);
    if (status == STATUS_STOPPED)
        error_format(error, status, "stopped by a signal; run the same command again to finish");
    if (!summary.valid || (status == STATUS_USAGE && !summary.embedded))
        return status;
    if (status == STATUS_FAILED)
        error_format(error, status, "%s; finished work is kept, and the same command goes on from there", error->text);
    if (status == STATUS_OK && summary.failed)
        status = FAIL(error, STATUS_FAILED, "%s failed; the view records has each one's cause",
                      as_things(summary.failed, "record").text);
    if (status == STATUS_OK)
        status = flags_judge_skipped(arguments, summary.skipped, error);

    if (status != STATUS_OK)
        say("%s", error->text); // here, so that the sum is the last line
    error->text[0] = 0;
    const double seconds = system_seconds() - started;
    if (!quiet)
        say_summary(&summary, database, seconds);
    if (arguments->values[FLAG_JSON])
        TRY(print_json(summary_json(&summary, database, seconds), error));
    return status;
}

enum status command_index(const struct arguments *arguments, struct error *error) {
    struct arguments as_embed = *arguments;
    as_embed.values[FLAG_INDEX] = "yes";
    return command_embed(&as_embed, error);
}
