// The checksum is a sum over the stored blobs, so their order does not matter, and a merge that resumes goes on with
// it.
#include "io/store/merging.h"

#include <string.h>

#include "io/store/internal.h"

static bool take_path(sqlite3_stmt *row, void *manifest) {
    return sql_text(row, 0) && manifest_add(manifest, sql_text(row, 0));
}

static bool take_split(sqlite3_stmt *row, void *manifest) {
    ((struct manifest *)manifest)->split = phrase_format("%s", sql_text(row, 0) ? sql_text(row, 0) : "");
    return true;
}

enum status store_read_manifest(struct store *store, struct manifest *manifest, struct error *error) {
    if (!store->has_schema)
        return STATUS_OK;
    TRY(sql_rows(store, "SELECT path FROM origins ORDER BY origin", NULL, take_path, manifest, error));
    return sql_rows(store, "SELECT value FROM facts WHERE key = 'split'", NULL, take_split, manifest, error);
}

enum {
    ORDINAL,
    ORIGIN,
    LINE,
    ID,
    DESCRIPTION,
    LENGTH,
    UNKNOWN,
    BEYOND,
    START,
    STRAND,
    NAME,
    NOTE,
    FINGERPRINT,
    SEQUENCE,
    HASH,
    FAILED,
    OWN_NOTE,
    RUN,
    DEVICE,
    SECONDS,
    BATCH_SIZE,
    BATCH_SECONDS
};

enum status store_shard_next(struct shard_cursor *cursor, struct error *error) {
    sqlite3_stmt *row = cursor->statement;
    bool has_row;
    if (!row) { // there may be thousands of shards open, so each keeps only a few pages
        TRY(sql_script(cursor->store, "PRAGMA cache_size = 12", error));
        TRY(sql_start(
            cursor->store,
            "SELECT e.ordinal, origin, line, id, description, length, unknown, beyond, start, strand, name, e.note, "
            "fingerprint, e.sequence, hash, status <> 'done', s.note, run_id, device, seconds, batch_size, "
            "batch_seconds "
            "FROM entries e LEFT JOIN sequences s ON s.sequence = e.sequence ORDER BY e.ordinal",
            NULL, &row, error));
    }
    cursor->statement = row;
    TRY(sql_step(cursor->store, row, &has_row, error));
    cursor->ended = !has_row;
    if (!has_row)
        return STATUS_OK;
    const void *hash = sqlite3_column_blob(row, HASH);
    struct record *record = &cursor->record;
    *record = (struct record){
        .id = sql_text(row, ID),
        .description = sql_text(row, DESCRIPTION),
        .name = sql_text(row, NAME),
        .note = sql_text(row, NOTE),
        .line = sqlite3_column_int64(row, LINE),
        .length = sqlite3_column_int64(row, LENGTH),
        .unknown = sqlite3_column_int64(row, UNKNOWN),
        .start = sqlite3_column_int64(row, START),
        .strand = (enum strand)sqlite3_column_int(row, STRAND),
        .usable = hash && sqlite3_column_bytes(row, HASH) == sizeof record->hash,
        .beyond = sqlite3_column_int(row, BEYOND),
        .fingerprint = (uint64_t)sqlite3_column_int64(row, FINGERPRINT),
        .ordinal = sqlite3_column_int64(row, ORDINAL),
        .origin = sqlite3_column_int(row, ORIGIN),
    };
    if (hash && record->usable)
        memcpy(record->hash, hash, sizeof record->hash);
    return record->id && record->description ? STATUS_OK : FAIL_NO_MEMORY(error);
}

// Steps `from`, and inserts each of its rows with `number` in place of the first column, or added to it for a run.
static enum status copy_rows(struct store *to, const char *insert, struct store *source, sqlite3_stmt *from,
                             int64_t number, bool are_runs, int64_t *count, struct error *error) {
    const int columns = sqlite3_column_count(from);
    for (bool has_row;; ++*count) {
        sqlite3_stmt *statement;
        TRY(sql_step(source, from, &has_row, error));
        if (!has_row)
            return STATUS_OK;
        TRY(sql_start(to, insert, VALUES(INTEGER(number + (are_runs ? sqlite3_column_int64(from, 0) : 0))), &statement,
                      error));
        for (int i = 1; i < columns; i++) {
            if (sqlite3_bind_value(statement, i + 1, sqlite3_column_value(from, i)) != SQLITE_OK)
                return sql_failure(to, error);
        }
        TRY(sql_step(to, statement, &has_row, error));
        if (!are_runs) {
            const void *blob = sqlite3_column_blob(from, columns - 1);
            to->checksum += XXH3_64bits_withSeed(blob, sqlite3_column_bytes(from, columns - 1), number);
        }
    }
}

// Each shard's runs get a fixed range of numbers, so copying them again changes nothing.
enum status store_begin_merge(struct store *merged, const struct settings *settings, const struct manifest *manifest,
                              struct shard_cursor *shards, int count, struct error *error) {
    int64_t runs = 0, checksum;
    TRY(store_create_schema(merged, settings, error));
    TRY(sql_script(merged, "BEGIN IMMEDIATE", error));
    TRY(sql_run(merged, "REPLACE INTO facts VALUES ('split', ?)", VALUES(TEXT(manifest->split.text)), error));
    for (int i = 0; i < count; i++) {
        sqlite3_stmt *from;
        shards[i].first_run = runs;
        TRY(sql_start(shards[i].store, "SELECT * FROM runs ORDER BY run_id", NULL, &from, error));
        TRY(copy_rows(merged, "REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", shards[i].store, from, runs,
                      true, &runs, error));
    }
    TRY(sql_integers(merged, "SELECT value FROM facts WHERE key = 'checksum'", NULL, &checksum, 1, error));
    merged->checksum = (uint64_t)checksum;
    return sql_script(merged, "COMMIT", error);
}

enum status store_copy_result(struct store *merged, int64_t sequence, const struct shard_cursor *cursor,
                              struct error *error) {
    sqlite3_stmt *row = cursor->statement, *from;
    const struct value *own = VALUES(INTEGER(sqlite3_column_int64(row, SEQUENCE)));
    const struct sequence_outcome outcome = {sql_text(row, DEVICE),
                                             sql_text(row, OWN_NOTE),
                                             sqlite3_column_int(row, FAILED),
                                             sqlite3_column_double(row, SECONDS),
                                             sqlite3_column_double(row, BATCH_SECONDS),
                                             sqlite3_column_int(row, BATCH_SIZE),
                                             cursor->first_run + sqlite3_column_int64(row, RUN)};
    int64_t copied = 0;
    TRY(sql_start(cursor->store, "SELECT * FROM vectors WHERE sequence = ?", own, &from, error));
    TRY(copy_rows(merged, "INSERT INTO vectors VALUES (?, ?, ?, ?)", cursor->store, from, sequence, false, &copied,
                  error));
    if (!copied && !outcome.failed)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is damaged (a vector is missing); delete it, and compute that shard again",
                    cursor->store->path);
    TRY(sql_start(cursor->store, "SELECT * FROM residue_chunks WHERE sequence = ?", own, &from, error));
    TRY(copy_rows(merged, "INSERT INTO residue_chunks VALUES (?, ?, ?, ?, ?, ?)", cursor->store, from, sequence, false,
                  &copied, error));
    return store_put_outcome(merged, sequence, &outcome, error);
}

enum status store_save_checksum(struct store *merged, struct error *error) {
    return sql_run(merged, "REPLACE INTO facts VALUES ('checksum', ?)", VALUES(INTEGER(merged->checksum)), error);
}

static bool add_blob(sqlite3_stmt *row, void *checksum) {
    const void *blob = sqlite3_column_blob(row, 1);
    *(uint64_t *)checksum += XXH3_64bits_withSeed(blob, sqlite3_column_bytes(row, 1), sqlite3_column_int64(row, 0));
    return true;
}

static int should_stop(void *stop_requested) {
    return (*(bool (**)(void))stop_requested)();
}

static enum status verify(struct store *merged, struct error *error) {
    uint64_t checksum = 0;
    int64_t found[2];
    bool complete;
    TRY(sql_rows(merged, "SELECT sequence, vector FROM vectors UNION ALL SELECT sequence, matrix FROM residue_chunks",
                 NULL, add_blob, &checksum, error));
    TRY(sql_integers(
        merged, "SELECT value, (SELECT quick_check = 'ok' FROM pragma_quick_check) FROM facts WHERE key = 'checksum'",
        NULL, found, 2, error));
    TRY(store_is_complete(merged, &complete, error));
    return complete && found[1] && (uint64_t)found[0] == checksum
               ? STATUS_OK
               : FAIL(error, STATUS_FAILED,
                      "%s does not hold what was copied into it; check the disk, delete it and merge again",
                      merged->path);
}

enum status store_verify_merge(struct store *merged, bool (*stop_requested)(void), struct error *error) {
    sqlite3_progress_handler(merged->db, 100000, should_stop, &stop_requested);
    const enum status status = verify(merged, error);
    sqlite3_progress_handler(merged->db, 0, NULL, NULL);
    return status != STATUS_OK && stop_requested() ? FAIL(error, STATUS_STOPPED, "stopped") : status;
}
