// Embeds sequence files into a database.
#pragma once

#include "pipelines/input/record_stream.h"
#include "pipelines/setup/loaded_model.h"

struct embed_options {
    struct input_options inputs;
    struct request request;
    struct device_options devices;
    struct shard_choice shard;
    const char *database, *command;
    const char *reuse; // a database whose settings a new one takes, apart from the context, and whose results are
                       // copied where they would come out the same; may be NULL
    bool replace;
    bool without_log; // see run_description
};

// read = embedded + reused + skipped + failed + pending
struct embed_summary {
    bool valid; // false if the run ended before it began, or the database failed
    int64_t read, embedded, reused, skipped, failed, pending, residues;
    double model_seconds;
    char model[PATH_MAX];
    const char *unit; // "residue" or "base"
    struct engine_description engine;
    struct backend_usage usage;
};

// Failed and skipped records are no error here; the summary counts them.
enum status embed(const struct embed_options *options, const struct observer *observer, struct embed_summary *summary,
                  struct error *error);
