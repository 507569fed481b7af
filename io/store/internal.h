// What the files of the store share.
#pragma once

#include <sqlite3.h>
#include <xxhash.h>

#include "io/file/writeback.h"
#include "io/store/index.h"

enum { APPLICATION_ID = 0x46415453, FORMAT_VERSION = 2, MOST_STATEMENTS = 96 };

struct store {
    char *path;
    sqlite3 *db;
    int descriptor; // holds the writer's lock
    int64_t format; // 0 until the database has its tables
    bool is_writer, is_local, in_wal, is_index;
    const struct observer *observer;
    double waiting_since; // for another program's lock
    bool told_of_waiting, stopped, is_finishing;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MOST_STATEMENTS];

    int64_t run, added; // `added` counts this run's new records
    int64_t last_ordinal, last_sequence;
    bool replacing, changed;
    int64_t uncommitted_bytes;   // of vectors, rows and codes
    struct writeback *writeback; // only once they have come fast
    int64_t trails_through;      // the last ordinal in the table `trails`, or 0 while that is a view

    // The input being read
    const char *input_path;
    int64_t source;      // the stored source that agrees with it so far, or 0
    int64_t count;       // its records so far
    bool appending;      // it has gone past what was stored
    XXH128_hash_t trail; // of all its records so far

    // Reading
    int64_t data_version; // SQLite's, when it was first paused; otherwise 0
    int64_t unchecked;    // blobs read that have no checksum
    int64_t wasted_steps; // of SQLite's, in lookups that no index served well
    int64_t longest;      // record, once the table `names` has been made; otherwise 0
};

extern const char STORE_SCHEMA[], STORE_INDEX_SCHEMA[], STORE_UPGRADE[];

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

// Begins a transaction, in which it makes the tables of a new database or brings an old one's up to date.
enum status store_create_schema(struct store *store, const struct settings *settings, struct error *error);

// Marks the database incomplete. It comes before any change to its records.
enum status store_note_change(struct store *store, struct error *error);

// Fails if the file has been moved or deleted, which would lose what is written to it.
enum status store_check_name(const struct store *store, struct error *error);

// Adds checksum_of(...), which takes any values, to the connection's SQL.
enum status store_add_checksum_function(struct store *store, struct error *error);

// These are about a row `e` of entries, and its row `s` of sequences.
#define ENTRY_CHECKSUM                                                                                                 \
    "checksum_of(e.ordinal, e.source, e.number, e.trail, e.line, e.id, e.description, e.length, e.sequence, e.note, "  \
    "e.unknown, e.beyond, e.start, e.strand, e.name)"
#define ENTRY_IS_INTACT                                                                                                \
    "coalesce(e.ordinal > 0 AND typeof(e.id) = 'text' AND typeof(e.description) = 'text' AND e.length >= 0 AND CASE "  \
    "WHEN e.sequence IS NULL THEN e.note IS NOT NULL ELSE s.status IN ('done', 'failed', 'pending') END AND "          \
    "(e.checksum IS NULL OR e.checksum = " ENTRY_CHECKSUM "), 0)"
#define ENTRY_IS_SHOWN "e.source NOT IN (SELECT source FROM inputs WHERE hidden)"
#define ENTRIES_AND_SEQUENCES "entries e LEFT JOIN sequences s ON s.sequence = e.sequence"

// The part of an id like sp|P69905|HBA_HUMAN between its bars. Queries have to spell it as the index does.
#define AFTER_BAR "substr(id, instr(id, '|') + 1)"
#define ACCESSION "substr(" AFTER_BAR ", 1, instr(" AFTER_BAR " || '|', '|') - 1)"
#define HAS_ACCESSION "instr(id, '|')"

// Switches to write-ahead logging if that is wanted and the file system allows it, and else to a rollback journal.
enum status store_choose_journal(struct store *store, bool wants_log, struct error *error);

// As store_add_record, but a sequence that it asks for gets `outcome` at once, unless that is NULL. `unique` promises
// that no other record has its sequence, which saves looking it up.
enum status store_add_finished_record(struct store *store, const struct record *record,
                                      const struct sequence_outcome *outcome, bool unique, int64_t *to_compute,
                                      struct error *error);

// The same for a record of another database, which has its trail and no fingerprint.
enum status store_add_trailed_record(struct store *store, const struct record *record, XXH128_hash_t trail,
                                     const struct sequence_outcome *outcome, bool unique, int64_t *to_compute,
                                     struct error *error);

// Copies all the parts of a sequence that is done.
enum status store_copy_parts(struct store *store, int64_t sequence, struct store *from, int64_t theirs,
                             struct error *error);

// One blob of a sequence's result: a pooled vector, a chunk of per-residue rows, or in an index one of these.
#define CODES_PART "codes"
#define SKETCHES_PART "sketch"

struct part {
    int64_t layer, start, stop, span, bytes;
    char pooling[8]; // empty for per-residue rows; in an index, the kind of part
};

struct part pooled_part(int64_t layer, const char *pooling);

int32_t part_checksum(int64_t sequence, const struct part *part, const void *blob);

// Takes a part's blob from the first column of a row, and holds it to the checksum in the second. Fills in its size.
enum status store_take_blob(struct store *store, sqlite3_stmt *row, int64_t sequence, struct part *part,
                            const void **blob, struct error *error);

typedef enum status part_visitor(void *context, const struct part *part, const void *blob, struct error *error);

enum status store_put_part(struct store *store, int64_t sequence, const struct part *part, const void *blob,
                           struct error *error);

// Visits all the parts of a sequence that is done.
enum status store_visit_parts(struct store *store, int64_t sequence, part_visitor *visit, void *context,
                              struct error *error);

// The same for a statement whose columns are the blob, its checksum, sequence, layer, start, stop, span and pooling.
enum status store_visit_part_rows(struct store *store, sqlite3_stmt *row, part_visitor *visit, void *context,
                                  int64_t *count, struct error *error);
#define VECTORS_WHERE "SELECT vector, checksum, sequence, layer, 0, 0, 0, pooling FROM vectors WHERE sequence "
#define CHUNKS_WHERE                                                                                                   \
    "SELECT matrix, checksum, sequence, layer, start, stop, row_span, '' FROM residue_chunks WHERE sequence "
#define CODES_WHERE "SELECT data, checksum, sequence, 0, 0, 0, 0, '" CODES_PART "' FROM codes WHERE sequence "
#define SKETCHES_WHERE "SELECT data, checksum, sequence, 0, 0, 0, 0, '" SKETCHES_PART "' FROM sketches WHERE sequence "

// A sequence's columns from `status` on.
#define OUTCOME_VALUES(store, outcome)                                                                                 \
    TEXT((outcome)->failed ? "failed" : "done"), TEXT((outcome)->note),                                                \
        INTEGER((outcome)->run ? (outcome)->run : (store)->run), TEXT((outcome)->device), REAL((outcome)->seconds),    \
        INTEGER((outcome)->batch_size), REAL((outcome)->batch_seconds)

// Notes how many of the current input's records this run has read.
enum status store_note_reading(struct store *store, struct error *error);
