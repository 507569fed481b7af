// Stores what was computed for a sequence.
#include "io/store/internal.h"

enum { CHUNK_ROWS = 256 };

enum status store_put_vector(struct store *store, int64_t sequence, int layer, const char *pooling, const void *vector,
                             int width, struct error *error) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "vectors are stored as they lie in memory");
    return sql_run(store, "INSERT INTO vectors VALUES (?, ?, ?, ?)",
                   VALUES(INTEGER(sequence), INTEGER(layer), TEXT(pooling), BLOB(vector, sizeof(float) * width)),
                   error);
}

enum status store_put_rows(struct store *store, int64_t sequence, int layer, struct rows rows, struct error *error) {
    for (int64_t first = 0; first < rows.count; first += CHUNK_ROWS) {
        const int64_t stop = first + CHUNK_ROWS < rows.count ? first + CHUNK_ROWS : rows.count;
        TRY(sql_run(
            store, "INSERT INTO residue_chunks VALUES (?, ?, ?, ?, ?, ?)",
            VALUES(INTEGER(sequence), INTEGER(layer), INTEGER(rows.start + first * rows.span),
                   INTEGER(rows.start + stop * rows.span - 1), INTEGER(rows.span),
                   BLOB((const float *)rows.values + first * rows.width, sizeof(float) * rows.width * (stop - first))),
            error));
    }
    return STATUS_OK;
}

enum status store_put_outcome(struct store *store, int64_t sequence, const struct sequence_outcome *outcome,
                              struct error *error) {
    return sql_run(store,
                   "UPDATE sequences SET status = ?, note = ?, run_id = ?, device = ?, seconds = ?, batch_size = ?, "
                   "batch_seconds = ? WHERE sequence = ?",
                   VALUES(OUTCOME_VALUES(store, outcome), INTEGER(sequence)), error);
}
