// Reads the inputs on a thread of its own, and hands records over in chunks.
#pragma once

#include "pipelines/input/split.h"
#include "pipelines/input/summary.h"

// Consecutive records of one source. A taker that keeps a record unlinks it first.
struct chunk {
    struct record *records;
    char source[PATH_MAX];           // as store_begin_input takes it
    bool last;                       // of its source, which was read whole
    bool final;                      // of all chunks
    const struct manifest *manifest; // with the last chunk of a shard
    struct error failure;            // what ended the reading after these records, unless STATUS_OK
    double fraction;                 // of all inputs, read by now; negative if one is a pipe
};

void chunk_free(struct chunk *chunk);

struct record_stream;

// Fails at once if an input cannot be read at all.
enum status record_stream_start(const struct input_options *options, const struct run_config *config,
                                struct shard_choice shard, struct record_stream **started, struct error *error);

// NULL if no chunk comes within `seconds`.
struct chunk *record_stream_next(struct record_stream *stream, double seconds);

// Announces each record that is still to come in the summary. `visit` then looks at it, and is told the share
// of the inputs that has been read.
enum status record_stream_drain(struct record_stream *stream, struct input_summary *summary,
                                const struct observer *observer,
                                enum status (*visit)(void *context, const struct record *record, double fraction,
                                                     struct error *error),
                                void *context, struct error *error);

// Does not wait for a thread that is stuck on a silent pipe. Records point into the stream, so they go first.
void record_stream_close(struct record_stream *stream);
