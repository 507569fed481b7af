// What the files of the store share.
#ifndef FATSEQ_IO_STORE_INTERNAL_H
#define FATSEQ_IO_STORE_INTERNAL_H

#include <sqlite3.h>
#include <xxhash.h>

#include "io/store.h"

enum { APPLICATION_ID = 0x46415453, FORMAT_VERSION = 1, MOST_STATEMENTS = 96 };

struct store {
    char *path;
    sqlite3 *db;
    int descriptor; // holds the writer's lock
    bool has_schema, in_wal;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MOST_STATEMENTS];

    int64_t run, added; // `added` counts this run's new records
    int64_t last_ordinal, last_sequence;
    bool replacing;
    uint64_t checksum; // of what a merge has copied

    // The input being read
    const char *input_path;
    int64_t source;      // the stored source that agrees with it so far, or 0
    int64_t count;       // its records so far
    bool appending;      // it has gone past what was stored
    XXH128_hash_t trail; // of all its records so far
};

extern const char STORE_SCHEMA[];

// A value to bind. Pointers need to last only through the call.
struct value {
    int type;        // SQLITE_INTEGER and so on; 0 ends a list
    int64_t integer; // or a blob's length
    double real;
    const void *pointer; // NULL text and blobs are SQL's NULL
};

#define INTEGER(x)                                                                                                     \
    { .type = SQLITE_INTEGER, .integer = (int64_t)(x) }
#define INTEGER_IF(test, x)                                                                                            \
    { .type = (test) ? SQLITE_INTEGER : SQLITE_TEXT, .integer = (int64_t)(x) } // or else NULL
#define REAL(x)                                                                                                        \
    { .type = SQLITE_FLOAT, .real = (x) }
#define TEXT(x)                                                                                                        \
    { .type = SQLITE_TEXT, .pointer = (x) }
#define BLOB(x, bytes)                                                                                                 \
    { .type = SQLITE_BLOB, .pointer = (x), .integer = (int64_t)(bytes) }
#define VALUES(...) ((const struct value[]){__VA_ARGS__, {0}})

// Describes SQLite's last failure.
enum status sql_failure(struct store *store, struct error *error);

// Runs statements that take no values.
enum status sql_script(struct store *store, const char *sql, struct error *error);

// `sql` is a string literal, which is prepared once. `values` may be NULL.
enum status sql_run(struct store *store, const char *sql, const struct value *values, struct error *error);

// Reads the first row's first `count` columns as integers. They are all 0 if there is no row.
enum status sql_integers(struct store *store, const char *sql, const struct value *values, int64_t *columns, int count,
                         struct error *error);

// Calls `visit` for each row, until it returns false for a lack of memory. `visit` may be NULL.
enum status sql_rows(struct store *store, const char *sql, const struct value *values,
                     bool (*visit)(sqlite3_stmt *row, void *context), void *context, struct error *error);

// As sql_rows, but leaves stepping to the caller: the statement is bound, and valid until `sql` is used again.
enum status sql_start(struct store *store, const char *sql, const struct value *values, sqlite3_stmt **statement,
                      struct error *error);

// *has_row is false after the last.
enum status sql_step(struct store *store, sqlite3_stmt *statement, bool *has_row, struct error *error);

// A column as text: NULL for SQL's NULL.
static inline const char *sql_text(sqlite3_stmt *row, int column) {
    return (const char *)sqlite3_column_text(row, column);
}

enum status store_create_schema(struct store *store, const struct settings *settings, struct error *error);

// The part of an id like sp|P69905|HBA_HUMAN between its bars. Queries have to spell it as the index does.
#define AFTER_BAR "substr(id, instr(id, '|') + 1)"
#define ACCESSION "substr(" AFTER_BAR ", 1, instr(" AFTER_BAR " || '|', '|') - 1)"
#define HAS_ACCESSION "instr(id, '|')"

// Switches to write-ahead logging, if the file system allows it.
enum status store_enter_wal(struct store *store, struct error *error);

// As store_add_record, but a sequence that it asks for gets `outcome` at once, unless that is NULL. `unique` promises
// that no other record has its sequence, which saves looking it up.
enum status store_add_finished_record(struct store *store, const struct record *record,
                                      const struct sequence_outcome *outcome, bool unique, int64_t *to_compute,
                                      struct error *error);

// One blob of a sequence's result: a pooled vector, or a chunk of per-residue rows.
struct part {
    int64_t layer, start, stop, span, bytes;
    char pooling[8]; // empty for per-residue rows
};

typedef enum status part_visitor(void *context, const struct part *part, const void *blob, struct error *error);

enum status store_put_part(struct store *store, int64_t sequence, const struct part *part, const void *blob,
                           struct error *error);

// Visits all the parts of a sequence that is done.
enum status store_visit_parts(struct store *store, int64_t sequence, part_visitor *visit, void *context,
                              struct error *error);

// A sequence's columns from `status` on.
#define OUTCOME_VALUES(store, outcome)                                                                                 \
    TEXT((outcome)->failed ? "failed" : "done"), TEXT((outcome)->note),                                                \
        INTEGER((outcome)->run ? (outcome)->run : (store)->run), TEXT((outcome)->device), REAL((outcome)->seconds),    \
        INTEGER((outcome)->batch_size), REAL((outcome)->batch_seconds)

// Notes how many of the current input's records this run has read.
enum status store_note_reading(struct store *store, struct error *error);

#endif
