// Every flag of every command, in one table, so that a flag means the same wherever it appears.
#ifndef FATSEQ_APP_FLAGS_H
#define FATSEQ_APP_FLAGS_H

#include "pipelines/crew.h"
#include "pipelines/intake.h"

enum flag {
    FLAG_OUTPUT,
    FLAG_MODEL,
    FLAG_DEVICE,
    FLAG_PRECISION,
    FLAG_LAYERS,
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

struct arguments {
    const char *values[FLAG_COUNT]; // NULL if not given; "" for a switch that was
    int64_t numbers[FLAG_COUNT];    // for the flags that take one: as given, or the default
    char **operands;
    int operand_count;
    const char *command_line; // quoted for a shell
};

// Moves the operands to the front of `words`. `accepted` is a sum of WITH().
enum status flags_parse(const char *command, uint64_t accepted, char **words, int count, struct arguments *arguments,
                        struct error *error);

// Lists the flags with their defaults, on standard output.
void flags_print_help(uint64_t accepted);

// The parts of the arguments that several commands pass on.
enum status flags_inputs(const struct arguments *arguments, struct input_options *inputs, struct error *error);
struct output_request flags_request(const struct arguments *arguments);
struct device_options flags_devices(const struct arguments *arguments);

// With --strict, a skipped record is bad input.
enum status flags_judge_skipped(const struct arguments *arguments, int64_t skipped, struct error *error);

#endif
