// The beginning and the end of a run.
#include <stdio.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"
#include "io/store/internal.h"

#define NOW "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"

// Done before write-ahead logging begins, so that the file's own header says whose it is. The model's name is only a
// label, so it has no checksum.
enum status store_create_schema(struct store *store, const struct settings *settings, struct error *error) {
    const bool makes_index = !store->format && settings_get(settings, "index");
    if (makes_index) // its blobs are of every size, and would leave much of a large page empty
        TRY(sql_script(store, "PRAGMA page_size = 4096", error));
    TRY(sql_script(store, store->format == FORMAT_VERSION ? "BEGIN" : "BEGIN IMMEDIATE", error));
    if (store->format == FORMAT_VERSION)
        return STATUS_OK;
    TRY(sql_script(
        store,
        phrase_format("PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID, FORMAT_VERSION).text,
        error));
    TRY(sql_script(store, store->format ? STORE_UPGRADE : STORE_SCHEMA, error));
    if (makes_index)
        TRY(sql_script(store, STORE_INDEX_SCHEMA, error));
    store->is_index = makes_index;
    for (int i = 0; !store->format && i < settings->count; i++) {
        TRY(sql_run(store, "INSERT INTO settings VALUES (?, ?)",
                    VALUES(TEXT(settings->entries[i].key), TEXT(settings->entries[i].value)), error));
    }
    TRY(sql_script(store,
                   "INSERT INTO facts SELECT 'checksum:' || key, checksum_of(value) FROM settings WHERE key <> 'model'",
                   error));
    store->format = FORMAT_VERSION;
    return STATUS_OK;
}

// Looking sequences up by hash jumps all over an index, which 64 KiB pages make costly. So that index lives in a
// temporary database with small pages and no journal, and is made anew for each run.
static const char SCRATCH[] =
    "PRAGMA threads = 2; PRAGMA cache_size = -4096; PRAGMA temp_store = FILE; PRAGMA temp.page_size = 4096;"
    "PRAGMA temp.journal_mode = OFF; PRAGMA temp.cache_size = -4096;"
    "CREATE TEMP TABLE known (hash BLOB PRIMARY KEY, sequence INTEGER, wanted INTEGER) WITHOUT ROWID;"
    "CREATE TEMP TABLE readings (source INTEGER, count INTEGER);"
    "CREATE TEMP VIEW trails AS SELECT trail, number, e.source FROM inputs i CROSS JOIN entries e ON e.source = "
    "i.source;"
    "INSERT INTO known SELECT hash, sequence, status <> 'done' FROM sequences ORDER BY hash;";

enum status store_begin_run(struct store *store, const struct settings *settings, const struct run_description *run,
                            struct error *error) {
    TRY(store_create_schema(store, settings, error));
    TRY(sql_script(store, "COMMIT", error));
    TRY(store_choose_journal(store, !run->without_log, error));
    TRY(sql_script(store, SCRATCH, error));
    TRY(sql_script(store, "BEGIN IMMEDIATE", error));

    int64_t last[2];
    TRY(sql_integers(store,
                     "SELECT max(coalesce((SELECT max(ordinal) FROM entries), 0), (SELECT total(value) FROM facts "
                     "WHERE key = 'last_ordinal')), "
                     "(SELECT max(sequence) FROM sequences)",
                     NULL, last, 2, error));
    store->last_ordinal = last[0];
    store->last_sequence = last[1];

    char host[256] = "";
    if (gethostname(host, sizeof host - 1) != 0)
        host[0] = 0;
    TRY(sql_run(store,
                "INSERT INTO runs (command, version, host, device, precision, slurm_job, started, shard) "
                "VALUES (?, ?, ?, ?, ?, coalesce(? || '_' || ?, ?), " NOW
                ", (SELECT value FROM settings WHERE key = 'shard'))",
                VALUES(TEXT(run->command), TEXT(FATSEQ_VERSION), TEXT(host), TEXT(run->device), TEXT(run->precision),
                       TEXT(system_variable("SLURM_ARRAY_JOB_ID")), TEXT(system_variable("SLURM_ARRAY_TASK_ID")),
                       TEXT(system_variable("SLURM_JOB_ID"))),
                error));
    store->run = sqlite3_last_insert_rowid(store->db);
    TRY(sql_script(store,
                   "INSERT OR IGNORE INTO facts SELECT 'last_source_of_cleaning_1', (SELECT max(source) FROM inputs) "
                   "FROM settings WHERE key = 'cleaning' AND value = '1'",
                   error));
    store->replacing = run->replace;
    if (run->replace) {
        TRY(store_note_change(store, error));
        TRY(sql_script(store,
                       "INSERT OR IGNORE INTO facts SELECT 'replacing_after', coalesce(max(source), 0) FROM inputs;"
                       "UPDATE inputs SET hidden = 1",
                       error));
    }
    return store_commit(store, error);
}

enum status store_note_change(struct store *store, struct error *error) {
    if (store->changed)
        return STATUS_OK;
    store->changed = true;
    return sql_script(store, "REPLACE INTO facts VALUES ('complete', 0)", error);
}

enum status store_commit(struct store *store, struct error *error) {
    TRY(store_check_name(store, error));
    store->uncommitted_bytes = 0;
    return sql_script(store, "COMMIT; BEGIN IMMEDIATE", error);
}

// A log this short is still in the caches when it is copied into the file, and its pages are used again.
enum status store_commit_if_large(struct store *store, struct error *error) {
    enum { LONGEST_LOG = 16 << 20 };
    if (!store->is_local || store->uncommitted_bytes < LONGEST_LOG)
        return STATUS_OK;
    if (!store->writeback)
        store->writeback = writeback_start(store->path, store->descriptor);
    return store->in_wal ? store_commit(store, error) : STATUS_OK;
}

static enum status drop_hidden_inputs(struct store *store, struct error *error) {
    TRY(sql_run(store, "REPLACE INTO facts VALUES ('last_ordinal', ?)", VALUES(INTEGER(store->last_ordinal)), error));
    return sql_script(store,
                      "DELETE FROM entries WHERE source IN (SELECT source FROM inputs WHERE hidden);"
                      "DELETE FROM inputs WHERE hidden; DELETE FROM facts WHERE key = 'replacing_after'",
                      error);
}

static bool take_dropped(sqlite3_stmt *row, void *context) {
    struct run_totals *totals = context;
    if (!totals->dropped_inputs++ && sql_text(row, 0))
        (void)snprintf(totals->dropped_path, sizeof totals->dropped_path, "%s", sql_text(row, 0)); // a path fits
    totals->dropped_records += sqlite3_column_int64(row, 1);
    return true;
}

// Ids come in no order, so their indexes are far quicker to build once than to keep up.
static enum status tidy(struct store *store, struct run_totals *totals, struct error *error) {
    TRY(sql_rows(
        store,
        "SELECT path, (SELECT count(*) FROM entries WHERE source = i.source) FROM inputs i WHERE hidden "
        "AND NOT EXISTS (SELECT 1 FROM inputs WHERE path = i.path AND path <> '-' AND NOT hidden) ORDER BY source",
        NULL, take_dropped, totals, error));
    TRY(drop_hidden_inputs(store, error));
    TRY(sql_script(store,
                   "CREATE INDEX IF NOT EXISTS entries_by_id ON entries (id);"
                   "CREATE INDEX IF NOT EXISTS entries_by_accession ON entries (" ACCESSION ") WHERE " HAS_ACCESSION ";"
                   "CREATE INDEX IF NOT EXISTS entries_by_name ON entries (name) WHERE name IS NOT NULL",
                   error));
    return sql_integers(
        store,
        "SELECT total((SELECT count(*) FROM entries WHERE id = repeated.id AND start IS NULL) - 1) FROM "
        "(SELECT id FROM entries INDEXED BY entries_by_id GROUP BY id HAVING count(*) > 1) repeated "
        "WHERE EXISTS (SELECT 1 FROM entries WHERE id = repeated.id AND start IS NULL)",
        NULL, &totals->repeated_ids, 1, error);
}

enum status store_end_run(struct store *store, enum run_outcome outcome, struct run_totals *totals,
                          struct error *error) {
    static const char *const names[] = {[RUN_DONE] = "done",
                                        [RUN_BAD_INPUT] = "bad input",
                                        [RUN_REFUSED] = "refused",
                                        [RUN_STOPPED] = "stopped",
                                        [RUN_FAILED] = "failed"};
    int64_t counts[2] = {0}, any_undone;
    TRY(store_note_reading(store, error));
    TRY(store_commit(store, error));
    TRY(sql_integers(store, "SELECT EXISTS (SELECT 1 FROM sequences WHERE status <> 'done')", NULL, &any_undone, 1,
                     error));
    if (any_undone)
        TRY(sql_integers(store,
                         "SELECT total(s.status = 'failed'), total(s.status = 'pending') "
                         "FROM readings r CROSS JOIN entries e ON e.source = r.source AND e.number <= r.count "
                         "CROSS JOIN sequences s ON s.sequence = e.sequence",
                         NULL, counts, 2, error));
    *totals = (struct run_totals){.failed = counts[0], .pending = counts[1]};
    if (outcome == RUN_DONE)
        TRY(tidy(store, totals, error));
    if (outcome != RUN_DONE && outcome < RUN_STOPPED && store->replacing) { // bad input replaces nothing
        TRY(sql_script(store,
                       "UPDATE inputs SET hidden = source > (SELECT value FROM facts WHERE key = 'replacing_after')",
                       error));
        TRY(drop_hidden_inputs(store, error));
    }
    const char *name = outcome == RUN_DONE && totals->failed ? "done with failures" : names[outcome];
    TRY(sql_run(store, "UPDATE runs SET finished = " NOW ", outcome = ? WHERE run_id = ?",
                VALUES(TEXT(name), INTEGER(store->run)), error));
    // A run that was stopped or failed may have had inputs that it never reached. If it changed nothing, the database
    // is as complete as it was.
    if (outcome < RUN_STOPPED || store->changed)
        TRY(sql_run(store,
                    "REPLACE INTO facts VALUES ('complete', ? AND (SELECT min(content_hash IS NOT NULL AND NOT hidden) "
                    "FROM inputs) "
                    "AND CASE WHEN ? THEN NOT EXISTS (SELECT 1 FROM records WHERE status = 'pending') ELSE 1 END)",
                    VALUES(INTEGER(outcome < RUN_STOPPED), INTEGER(any_undone)), error));
    return sql_script(store, "COMMIT", error);
}
