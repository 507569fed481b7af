// Stores what was computed for a sequence.
#include <string.h>

#include "io/store/internal.h"

enum { CHUNK_ROWS = 256 };

enum status store_put_part(struct store *store, int64_t sequence, const struct part *part, const void *blob,
                           struct error *error) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "vectors are stored as they lie in memory");
    if (*part->pooling)
        return sql_run(store, "INSERT INTO vectors VALUES (?, ?, ?, ?)",
                       VALUES(INTEGER(sequence), INTEGER(part->layer), TEXT(part->pooling), BLOB(blob, part->bytes)),
                       error);
    return sql_run(store, "INSERT INTO residue_chunks VALUES (?, ?, ?, ?, ?, ?)",
                   VALUES(INTEGER(sequence), INTEGER(part->layer), INTEGER(part->start), INTEGER(part->stop),
                          INTEGER(part->span), BLOB(blob, part->bytes)),
                   error);
}

static void name_pooling(struct part *part, const char *pooling) {
    memcpy(part->pooling, pooling, strnlen(pooling, sizeof part->pooling - 1));
}

enum status store_put_vector(struct store *store, int64_t sequence, int layer, const char *pooling, const void *vector,
                             int width, struct error *error) {
    struct part part = {.layer = layer, .bytes = (int64_t)sizeof(float) * width};
    name_pooling(&part, pooling);
    return store_put_part(store, sequence, &part, vector, error);
}

enum status store_put_rows(struct store *store, int64_t sequence, int layer, struct rows rows, struct error *error) {
    for (int64_t first = 0; first < rows.count; first += CHUNK_ROWS) {
        const int64_t stop = first + CHUNK_ROWS < rows.count ? first + CHUNK_ROWS : rows.count;
        const struct part part = {layer, rows.start + first * rows.span, rows.start + stop * rows.span - 1, rows.span,
                                  .bytes = (int64_t)sizeof(float) * rows.width * (stop - first)};
        TRY(store_put_part(store, sequence, &part, (const float *)rows.values + first * rows.width, error));
    }
    return STATUS_OK;
}

enum status store_visit_parts(struct store *store, int64_t sequence, part_visitor *visit, void *context,
                              struct error *error) {
    sqlite3_stmt *row;
    TRY(sql_start(store,
                  "SELECT vector, layer, 0, 0, 0, pooling FROM vectors WHERE sequence = ?1 UNION ALL "
                  "SELECT matrix, layer, start, stop, row_span, '' FROM residue_chunks WHERE sequence = ?1",
                  VALUES(INTEGER(sequence)), &row, error));
    for (bool has_row, any = false;; any = true) {
        TRY(sql_step(store, row, &has_row, error));
        const void *blob = has_row ? sqlite3_column_blob(row, 0) : NULL;
        if (!blob || !sql_text(row, 5))
            return any && !has_row
                       ? STATUS_OK
                       : FAIL(error, STATUS_BAD_INPUT,
                              "%s is damaged (a vector is missing); delete it, and compute it again", store->path);
        struct part part = {sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
                            sqlite3_column_int64(row, 4), sqlite3_column_bytes(row, 0), ""};
        name_pooling(&part, sql_text(row, 5));
        TRY(visit(context, &part, blob, error));
    }
}

enum status store_put_outcome(struct store *store, int64_t sequence, const struct sequence_outcome *outcome,
                              struct error *error) {
    return sql_run(store,
                   "UPDATE sequences SET status = ?, note = ?, run_id = ?, device = ?, seconds = ?, batch_size = ?, "
                   "batch_seconds = ? WHERE sequence = ?",
                   VALUES(OUTCOME_VALUES(store, outcome), INTEGER(sequence)), error);
}
