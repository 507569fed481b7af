// The SQLite file of results. docs/database.md describes its views and its rules.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/observer.h"
#include "io/sequence/record.h"

struct store;

// Opening and closing

enum store_mode {
    STORE_READ,
    STORE_CONTINUE, // as the one writer; *opened is NULL if there is no database yet, but one could be made
    STORE_CREATE,   // as the one writer, making the file if need be
};

// A file that is not a fatseq database is refused without being changed. While another program has the file locked, a
// writer waits until it is asked to stop, and a reader for half a minute. `observer` may be NULL.
enum status store_open(const char *path, enum store_mode mode, const struct observer *observer, struct store **opened,
                       struct error *error);

// Whether it is a regular file that starts as SQLite's do. Not for a file that this process is writing.
bool file_is_sqlite(const char *path);

// Ends a writer's work: drops what was not committed, and gets the rest into the one file and onto the disk. Only
// store_close may follow, and the writer's lock stays until then.
enum status store_finish(struct store *store, struct error *error);

void store_close(struct store *store);

// Between these two, a reader keeps no writer waiting. Resuming fails, from then on, once another program has written.
enum status store_pause(struct store *store, struct error *error);
enum status store_resume(struct store *store, struct error *error);

// Whether every input was read whole, and every record has its outcome. It takes no time.
enum status store_is_complete(struct store *store, bool *complete, struct error *error);

// Settings. pipelines/setup/settings.def says what they mean.

enum { MOST_SETTINGS = 32 };

struct settings {
    int count;
    struct {
        char key[32], value[4096];
    } entries[MOST_SETTINGS];
};

void settings_add(struct settings *settings, const char *key, const char *value);
const char *settings_get(const struct settings *settings, const char *key); // NULL if absent
struct json_t *settings_json(const struct settings *settings);              // an object; NULL without memory

// A database that has had no run has no settings.
enum status store_read_settings(struct store *store, struct settings *settings, struct error *error);

// Runs. Between these two calls a transaction is always open, and store_commit starts the next.

struct run_description {
    const char *command, *device, *precision;
    bool without_log; // results are written once and not twice, and readers have to wait
    bool replace;     // hides the earlier sources now, and drops those that this run does not read again once it ends
};

enum run_outcome { RUN_DONE, RUN_BAD_INPUT, RUN_REFUSED, RUN_STOPPED, RUN_FAILED };

// What became of the records that this run read.
struct run_totals {
    int64_t failed, pending;
    int64_t repeated_ids; // in the whole database; counted only when a run is done

    // What a replacing run has dropped, apart from earlier releases of its own inputs
    int64_t dropped_inputs, dropped_records;
    char dropped_path[PATH_MAX]; // the first of them
};

enum status store_begin_run(struct store *store, const struct settings *settings, const struct run_description *run,
                            struct error *error);
enum status store_commit(struct store *store, struct error *error);

// Commits if enough results have gathered to make that the faster way. Call it between sequences.
enum status store_commit_if_large(struct store *store, struct error *error);
enum status store_end_run(struct store *store, enum run_outcome outcome, struct run_totals *totals,
                          struct error *error);

// Records. Those of an input are compared with the stored ones as they come, and only new ones are added.

#define SHARD_SOURCE "shard"

// `path` is absolute, "-" for any pipe, or SHARD_SOURCE. It must last until the input ends.
void store_begin_input(struct store *store, const char *path);

// Sets *to_compute to the sequence's number if it has no result and has not been asked for in this run, else to 0.
enum status store_add_record(struct store *store, const struct record *record, int64_t *to_compute,
                             struct error *error);

// The input has been read whole. *known says whether the database already had all of it.
enum status store_end_input(struct store *store, bool *known, struct error *error);

// Makes the database a finished shard's.
enum status store_put_manifest(struct store *store, const struct manifest *manifest, struct error *error);

// Results. A sequence's vectors come before its outcome, with no commit between them.

struct sequence_outcome {
    const char *device;
    const char *note; // may be NULL
    bool failed;
    double seconds, batch_seconds;
    int batch_size;
    int64_t run; // 0 for the current one
};

enum status store_put_vector(struct store *store, int64_t sequence, int layer, const char *pooling, const void *vector,
                             int width, struct error *error);

// Consecutive rows, each of which stands for `span` letters. `start` counts from 1 within the sequence.
struct rows {
    const void *values; // floats
    int64_t count, start, span;
    int width;
};

// With `are_halves`, the values are fp16.
enum status store_put_rows(struct store *store, int64_t sequence, int layer, struct rows rows, bool are_halves,
                           struct error *error);
enum status store_put_outcome(struct store *store, int64_t sequence, const struct sequence_outcome *outcome,
                              struct error *error);

// Makes the results of `from` available to store_reuse_result, for the rest of the run.
enum status store_offer_results(struct store *store, struct store *from, struct error *error);

// Copies the result for a record whose sequence is to be computed, if `from` has one.
enum status store_reuse_result(struct store *store, struct store *from, const struct record *record, bool *copied,
                               struct error *error);

// Summaries

struct store_counts {
    int64_t records, done, skipped, failed, pending, residues, longest, beyond_trained_length, sequences;
    double seconds; // of model time
    bool complete;
};

enum status store_count(struct store *store, struct store_counts *counts, struct error *error);

// Counts the records with a result that have more tokens than `letters` letters make. For DNA with unknown bases, a few
// that are just short of it may be counted.
enum status store_count_longer(struct store *store, int64_t letters, int64_t *count, struct error *error);

struct json_t *counts_json(const struct store_counts *counts); // an object; NULL without memory

// Damage. Whatever reads a record or a vector checks it. These find the rest, such as a record that has gone missing.

// Says that the file is damaged, and what to do.
enum status store_damaged(const struct store *store, const char *sign, struct error *error);

// Reads every record, but no vector. It fills in only `complete` and the numbers of records.
enum status store_check_records(struct store *store, struct store_counts *counts, struct error *error);

// The same, and then every vector. *unchecked counts those from format 1, which have no checksum.
enum status store_check_results(struct store *store, struct store_counts *counts, int64_t *unchecked,
                                struct error *error);

// SQLite's own check of every page and index.
enum status store_check_structure(struct store *store, struct error *error);
