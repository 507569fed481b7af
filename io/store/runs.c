// Settings, the beginning and end of a run, and its results.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"
#include "io/store/internal.h"

#define NOW "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"

enum { CHUNK_RESIDUES = 256 };

void settings_add(struct settings *settings, const char *key, const char *format, ...) {
    if (settings->count == MOST_SETTINGS)
        return;
    const int i = settings->count++;
    (void)snprintf(settings->entries[i].key, sizeof settings->entries[i].key, "%s", key); // both are long enough
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(settings->entries[i].value, sizeof settings->entries[i].value, format, arguments);
    va_end(arguments);
}

const char *settings_get(const struct settings *settings, const char *key) {
    for (int i = 0; i < settings->count; i++) {
        if (!strcmp(settings->entries[i].key, key))
            return settings->entries[i].value;
    }
    return NULL;
}

static bool take_setting(sqlite3_stmt *row, void *settings) {
    const char *key = (const char *)sqlite3_column_text(row, 0), *value = (const char *)sqlite3_column_text(row, 1);
    if (key && value)
        settings_add(settings, key, "%s", value);
    return key && value;
}

enum status store_read_settings(struct store *store, struct settings *settings, struct error *error) {
    settings->count = 0;
    return store->has_schema ? sql_rows(store, "SELECT key, value FROM settings", NULL, take_setting, settings, error)
                             : STATUS_OK;
}

// Done before write-ahead logging begins, so that the file's own header says whose it is.
static enum status create_schema(struct store *store, const struct settings *settings, struct error *error) {
    TRY(sql_script(store, "BEGIN IMMEDIATE", error));
    TRY(sql_script(
        store,
        phrase_format("PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID, FORMAT_VERSION).text,
        error));
    TRY(sql_script(store, STORE_SCHEMA, error));
    for (int i = 0; i < settings->count; i++) {
        TRY(sql_run(store, "INSERT INTO settings VALUES (?, ?)",
                    VALUES(TEXT(settings->entries[i].key), TEXT(settings->entries[i].value)), error));
    }
    store->has_schema = true;
    return sql_script(store, "COMMIT", error);
}

// Looking sequences up by hash jumps all over an index, which 64 KiB pages make costly. So that index lives in a
// temporary database with small pages and no journal, and is made anew for each run.
static const char SCRATCH[] =
    "PRAGMA cache_size = -4096; PRAGMA temp_store = FILE; PRAGMA temp.page_size = 4096;"
    "PRAGMA temp.journal_mode = OFF; PRAGMA temp.cache_size = -4096;"
    "CREATE TEMP TABLE known (hash BLOB PRIMARY KEY, sequence INTEGER, wanted INTEGER) WITHOUT ROWID;"
    "CREATE TEMP TABLE readings (source INTEGER, count INTEGER);"
    "INSERT INTO known SELECT hash, sequence, status <> 'done' FROM sequences ORDER BY hash;";

enum status store_begin_run(struct store *store, const struct settings *settings, const struct run_description *run,
                            struct error *error) {
    if (!store->has_schema)
        TRY(create_schema(store, settings, error));
    TRY(store_enter_wal(store, error));
    TRY(sql_script(store, SCRATCH, error));
    TRY(sql_script(store, "BEGIN IMMEDIATE", error));

    char host[256] = "";
    if (gethostname(host, sizeof host - 1) != 0)
        host[0] = 0;
    TRY(sql_run(store,
                "INSERT INTO runs (command, version, host, device, precision, slurm_job, started) "
                "VALUES (?, ?, ?, ?, ?, ?, " NOW ")",
                VALUES(TEXT(run->command), TEXT(FATSEQ_VERSION), TEXT(host), TEXT(run->device), TEXT(run->precision),
                       TEXT(system_variable("SLURM_JOB_ID"))),
                error));
    store->run = sqlite3_last_insert_rowid(store->db);
    store->replacing = run->replace;
    if (run->replace)
        TRY(sql_script(store, "UPDATE inputs SET hidden = 1", error));
    return store_commit(store, error);
}

enum status store_commit(struct store *store, struct error *error) {
    return sql_script(store, "COMMIT; BEGIN IMMEDIATE", error);
}

// Ids come in no order, so their index is far quicker to build once than to keep up.
static enum status tidy(struct store *store, struct run_totals *totals, struct error *error) {
    TRY(sql_script(store,
                   "DELETE FROM entries WHERE source IN (SELECT source FROM inputs WHERE hidden);"
                   "DELETE FROM inputs WHERE hidden;"
                   "CREATE INDEX IF NOT EXISTS entries_by_id ON entries (id)",
                   error));
    return sql_integers(store,
                        "SELECT (SELECT count(*) FROM entries) - "
                        "(SELECT count(*) FROM (SELECT 1 FROM entries INDEXED BY entries_by_id GROUP BY id))",
                        NULL, &totals->repeated_ids, 1, error);
}

enum status store_end_run(struct store *store, enum run_outcome outcome, struct run_totals *totals,
                          struct error *error) {
    static const char *const names[] = {[RUN_DONE] = "done",
                                        [RUN_BAD_INPUT] = "bad input",
                                        [RUN_REFUSED] = "refused",
                                        [RUN_STOPPED] = "stopped",
                                        [RUN_FAILED] = "failed"};
    int64_t counts[2];
    TRY(store_note_reading(store, error));
    if (outcome == RUN_BAD_INPUT && store->replacing) // bad input replaces nothing
        TRY(sql_script(store, "UPDATE inputs SET hidden = 0", error));
    TRY(store_commit(store, error));
    TRY(sql_integers(store,
                     "SELECT total(s.status = 'failed'), total(s.status = 'pending') "
                     "FROM readings r CROSS JOIN entries e ON e.source = r.source AND e.number <= r.count "
                     "CROSS JOIN sequences s ON s.sequence = e.sequence",
                     NULL, counts, 2, error));
    *totals = (struct run_totals){.failed = counts[0], .pending = counts[1]};
    if (outcome == RUN_DONE)
        TRY(tidy(store, totals, error));
    const char *name = outcome == RUN_DONE && totals->failed ? "done with failures" : names[outcome];
    TRY(sql_run(store, "UPDATE runs SET finished = " NOW ", outcome = ? WHERE run_id = ?",
                VALUES(TEXT(name), INTEGER(store->run)), error));
    return sql_script(store, "COMMIT", error);
}

enum status store_put_vector(struct store *store, int64_t sequence, int layer, const char *pooling, const float *vector,
                             int width, struct error *error) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "vectors are stored as they lie in memory");
    return sql_run(store, "INSERT INTO vectors VALUES (?, ?, ?, ?)",
                   VALUES(INTEGER(sequence), INTEGER(layer), TEXT(pooling), BLOB(vector, sizeof(float) * width)),
                   error);
}

enum status store_put_residues(struct store *store, int64_t sequence, int layer, const float *rows, int64_t count,
                               int width, struct error *error) {
    for (int64_t first = 0; first < count; first += CHUNK_RESIDUES) {
        const int64_t stop = first + CHUNK_RESIDUES < count ? first + CHUNK_RESIDUES : count;
        TRY(sql_run(store, "INSERT INTO residue_chunks VALUES (?, ?, ?, ?, ?)",
                    VALUES(INTEGER(sequence), INTEGER(layer), INTEGER(first + 1), INTEGER(stop),
                           BLOB(rows + first * width, sizeof(float) * width * (stop - first))),
                    error));
    }
    return STATUS_OK;
}

enum status store_put_outcome(struct store *store, int64_t sequence, const struct sequence_outcome *outcome,
                              struct error *error) {
    return sql_run(store,
                   "UPDATE sequences SET status = ?, note = ?, run_id = ?, device = ?, seconds = ?, batch_size = ?, "
                   "batch_seconds = ? WHERE sequence = ?",
                   VALUES(TEXT(outcome->failed ? "failed" : "done"), TEXT(outcome->note), INTEGER(store->run),
                          TEXT(outcome->device), REAL(outcome->seconds), INTEGER(outcome->batch_size),
                          REAL(outcome->batch_seconds), INTEGER(sequence)),
                   error);
}
