// Reads and cleans the inputs on a thread of its own, and hands records over in chunks.
#ifndef FATSEQ_PIPELINES_INTAKE_H
#define FATSEQ_PIPELINES_INTAKE_H

#include "model/description.h"

enum { DEFAULT_MAX_LENGTH = 262142 }; // residues: 262,144 tokens

struct input_options {
    char *const *paths; // they must last as long as the process
    int count;
    int64_t max_length;
    bool trust_alphabet; // take the letters as amino acids, whatever they look like
};

// One allocation, strings included.
struct record {
    struct record *next;
    int64_t line, length;
    const char *id, *description;
    const char *letters; // cleaned; NULL if the record is skipped
    const char *note;    // why it is skipped, or what was changed; may be NULL
    uint8_t hash[16];    // of `letters`
    uint64_t fingerprint;
    int64_t gaps, final_stops, replaced;
    bool joined;
    int64_t sequence; // for the taker's use
};

// Consecutive records of one input. A taker that keeps a record unlinks it first.
struct chunk {
    struct record *records;
    const char *path;
    bool is_pipe;
    bool first, last;     // of its input; `last` only if that was read whole
    bool final;           // of all chunks
    struct error failure; // what ended the reading after these records, unless STATUS_OK
    int64_t ignored_lines;
    double fraction; // of all inputs, read by now; negative if one is a pipe
};

void chunk_free(struct chunk *chunk);

struct intake;

// Fails at once if an input cannot be read at all.
enum status intake_start(const struct input_options *options, const struct tokenizer *tokenizer,
                         struct intake **started, struct error *error);

// NULL if no chunk comes within `seconds`.
struct chunk *intake_next(struct intake *intake, double seconds);

// Does not wait for a thread that is stuck on a silent pipe.
void intake_close(struct intake *intake);

#endif
