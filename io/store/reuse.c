// Copies results from another database, for sequences that would come out the same.
#include "io/store/internal.h"

enum status store_offer_results(struct store *store, struct store *from, struct error *error) {
    sqlite3_stmt *row;
    TRY(sql_script(store, "CREATE TEMP TABLE offered (hash BLOB PRIMARY KEY, sequence INTEGER) WITHOUT ROWID", error));
    TRY(sql_start(from, "SELECT hash, sequence FROM sequences WHERE status = 'done' ORDER BY hash", NULL, &row, error));
    for (bool has_row;;) {
        TRY(sql_step(from, row, &has_row, error));
        if (!has_row)
            return STATUS_OK;
        const void *hash = sqlite3_column_blob(row, 0);
        TRY(sql_run(store, "INSERT OR IGNORE INTO offered VALUES (?, ?)",
                    VALUES(BLOB(hash, sqlite3_column_bytes(row, 0)), INTEGER(sqlite3_column_int64(row, 1))), error));
    }
}

struct destination {
    struct store *store;
    int64_t sequence;
};

static enum status copy_part(void *context, const struct part *part, const void *blob, struct error *error) {
    const struct destination *to = context;
    return store_put_part(to->store, to->sequence, part, blob, error);
}

enum status store_copy_parts(struct store *store, int64_t sequence, struct store *from, int64_t theirs,
                             struct error *error) {
    return store_visit_parts(from, theirs, copy_part, &(struct destination){store, sequence}, error);
}

// An ordinal of 0 says that the sequence was computed for no record here, so the view timings shows it as reused.
enum status store_reuse_result(struct store *store, struct store *from, const struct record *record, bool *copied,
                               struct error *error) {
    int64_t theirs;
    sqlite3_stmt *row;
    *copied = false;
    TRY(sql_integers(store, "SELECT sequence FROM offered WHERE hash = ?", VALUES(BLOB(record->hash, 16)), &theirs, 1,
                     error));
    TRY(sql_start(from, "SELECT device, note, batch_seconds, batch_size FROM sequences WHERE sequence = ?",
                  VALUES(INTEGER(theirs)), &row, error));
    TRY(sql_step(from, row, copied, error));
    if (!*copied)
        return STATUS_OK;
    const struct sequence_outcome outcome = {.device = sql_text(row, 0),
                                             .note = sql_text(row, 1),
                                             .batch_seconds = sqlite3_column_double(row, 2),
                                             .batch_size = sqlite3_column_int(row, 3)};
    TRY(store_copy_parts(store, record->sequence, from, theirs, error));
    TRY(store_put_outcome(store, record->sequence, &outcome, error));
    return sql_run(store, "UPDATE sequences SET ordinal = 0 WHERE sequence = ?", VALUES(INTEGER(record->sequence)),
                   error);
}
