// Every flag of every command, in one table, so that a flag means the same wherever it appears.
#ifndef FATSEQ_APP_FLAGS_H
#define FATSEQ_APP_FLAGS_H

#include "io/slurm/process.h"
#include "pipelines/engine/engine.h"
#include "pipelines/input/record_stream.h"
#include "pipelines/query/collection.h"

enum flag {
    FLAG_OUTPUT,
    FLAG_MODEL,
    FLAG_DEVICE,
    FLAG_PRECISION,
    FLAG_LAYERS,
    FLAG_LAYER,
    FLAG_POOL,
    FLAG_PER_RESIDUE,
    FLAG_CONTEXT,
    FLAG_TOP_KEYS,
    FLAG_TRIM,
    FLAG_WINDOW,
    FLAG_STEP,
    FLAG_BED,
    FLAG_STRAND,
    FLAG_SHARD,
    FLAG_REPLACE,
    FLAG_REUSE,
    FLAG_IDS,
    FLAG_ID,
    FLAG_MEAN,
    FLAG_HITS,
    FLAG_METRIC,
    FLAG_FORMAT,
    FLAG_ALLOW_INCOMPLETE,
    FLAG_VERIFY,
    FLAG_SHARDS,
    FLAG_TASK_TIME,
    FLAG_THROTTLE,
    FLAG_PLAN_JOB,
    FLAG_NO_MERGE,
    FLAG_MERGE_SBATCH,
    FLAG_DRY_RUN,
    FLAG_MUTATIONS,
    FLAG_METHOD,
    FLAG_OFFSET,
    FLAG_MASK_EVERY,
    FLAG_ALPHABET,
    FLAG_MAX_LENGTH,
    FLAG_HEAD_SIZE,
    FLAG_HEADS,
    FLAG_LENGTH,
    FLAG_KERNELS,
    FLAG_SOFTMAX,
    FLAG_BATCH_TOKENS,
    FLAG_THREADS,
    FLAG_STRICT,
    FLAG_JSON,
    FLAG_QUIET,
    FLAG_HELP,
    FLAG_COUNT,
};

#define WITH(flag) (UINT64_C(1) << FLAG_##flag)

#define ATTENDING (WITH(CONTEXT) | WITH(TOP_KEYS) | WITH(TRIM))
#define SHAPING                                                                                                        \
    (WITH(MODEL) | WITH(LAYERS) | WITH(POOL) | WITH(PER_RESIDUE) | ATTENDING | WITH(WINDOW) | WITH(STEP) | WITH(STRAND))
#define SCREENING (WITH(BED) | WITH(ALPHABET) | WITH(MAX_LENGTH) | WITH(STRICT))
#define COMPUTING (WITH(DEVICE) | WITH(PRECISION) | WITH(BATCH_TOKENS) | WITH(THREADS))

struct arguments {
    const char *values[FLAG_COUNT]; // NULL if not given; "" for a switch that was
    int64_t numbers[FLAG_COUNT];    // for the flags that take one: as given, or the default
    char **operands;
    int operand_count;
    int before_dashes;        // of those, the ones that are not sbatch's
    const char *command_line; // quoted for a shell
};

// Moves the operands to the front of `words`. `accepted` is a sum of WITH().
enum status flags_parse(const char *command, uint64_t accepted, char **words, int count, struct arguments *arguments,
                        struct error *error);

// For help and manuals. `value` names what follows the flag, or is NULL. `letter` may be 0.
struct flag_help {
    const char *name, *value;
    char letter;
    char text[PATH_MAX + 128]; // with the default as it now is
};

struct flag_help flag_describe(enum flag flag);

// Adds the given flags among `which`, each as one word.
void flags_restate(const struct arguments *arguments, uint64_t which, struct words *words);

// The parts of the arguments that several commands pass on. The inputs are the operands from `first` on, and the
// database is the first operand.
struct collection_request flags_collection(const struct arguments *arguments, bool needs_complete);
enum status flags_inputs(const struct arguments *arguments, int first, struct input_options *inputs,
                         struct error *error);
struct output_request flags_request(const struct arguments *arguments);
struct device_options flags_devices(const struct arguments *arguments);

// With --strict, a skipped record is bad input.
enum status flags_judge_skipped(const struct arguments *arguments, int64_t skipped, struct error *error);

#endif
