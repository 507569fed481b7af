// Lookups go through an index, and scans through the tables in their own order.
#include "io/store/reading.h"

#include <string.h>

#include "io/store/internal.h"

#define ENTRIES                                                                                                        \
    "SELECT e.ordinal, e.sequence, line, id, description, coalesce(s.status, 'skipped'), name, strand_name, "          \
    "coalesce(s.note, e.note), first, last, start IS NOT NULL, beyond, unknown_fraction "                              \
    "FROM shown_entries e LEFT JOIN sequences s ON s.sequence = e.sequence WHERE "
#define OVERLAPPING " AND max(last, first) >= ?2 AND first <= ?3 ORDER BY e.ordinal"

static enum status visit_entries(struct store *store, const char *sql, const struct value *values, entry_visitor *visit,
                                 void *context, struct error *error) {
    sqlite3_stmt *row;
    TRY(sql_start(store, sql, values, &row, error));
    for (bool has_row;;) {
        TRY(sql_step(store, row, &has_row, error));
        if (!has_row)
            return STATUS_OK;
        const struct entry entry = {sqlite3_column_int64(row, 0),
                                    sqlite3_column_int64(row, 1),
                                    sqlite3_column_int64(row, 2),
                                    sql_text(row, 3),
                                    sql_text(row, 4),
                                    sql_text(row, 5),
                                    sql_text(row, 6),
                                    sql_text(row, 7),
                                    sql_text(row, 8),
                                    sqlite3_column_int64(row, 9),
                                    sqlite3_column_int64(row, 10),
                                    sqlite3_column_int(row, 11),
                                    sqlite3_column_int(row, 12),
                                    sqlite3_column_double(row, 13)};
        TRY(entry.id && entry.description && entry.status ? visit(context, &entry, error) : FAIL_NO_MEMORY(error));
    }
}

enum status store_find(struct store *store, enum key_kind kind, const char *key, int64_t from, int64_t to,
                       entry_visitor *visit, void *context, struct error *error) {
    static const char *const queries[KEY_KINDS] = {
        [KEY_ID] = ENTRIES "id = ?1" OVERLAPPING,
        [KEY_ACCESSION] = ENTRIES HAS_ACCESSION " AND " ACCESSION " = ?1" OVERLAPPING,
        [KEY_NAME] = ENTRIES "name = ?1" OVERLAPPING,
        [KEY_ORDINAL] = ENTRIES "e.ordinal = ?1" OVERLAPPING,
    };
    return visit_entries(store, queries[kind], VALUES(TEXT(key), INTEGER(from), INTEGER(to)), visit, context, error);
}

enum status store_scan(struct store *store, entry_visitor *visit, void *context, struct error *error) {
    return visit_entries(store, ENTRIES "s.status = 'done' ORDER BY e.ordinal", NULL, visit, context, error);
}

static bool take_id(sqlite3_stmt *row, void *context) {
    struct text *ids = context;
    const char *id = sql_text(row, 0);
    if (id)
        text_add(ids, id, strlen(id) + 1);
    return id && !ids->failed;
}

#define NEIGHBOURS(test, key, wanted)                                                                                  \
    "SELECT * FROM (SELECT id FROM entries WHERE " test " AND " key " > " wanted " ORDER BY " key " LIMIT 2) UNION "   \
    "SELECT * FROM (SELECT id FROM entries WHERE " test " AND " key " <= " wanted " ORDER BY " key " DESC LIMIT 2)"

enum status store_ids_near(struct store *store, const char *key, struct text *ids, struct error *error) {
    return sql_rows(store,
                    NEIGHBOURS("1", "id", "?1") " UNION " NEIGHBOURS("1", "id", "lower(?1)") " UNION " NEIGHBOURS(
                        "1", "id", "upper(?1)") " UNION " NEIGHBOURS(HAS_ACCESSION, ACCESSION, "upper(?1)"),
                    VALUES(TEXT(key)), take_id, ids, error);
}

static enum status wrong_size(const struct store *store, struct error *error) {
    return FAIL(error, STATUS_BAD_INPUT,
                "%s is damaged (a vector has the wrong size); restore it from a copy, or embed into a new file",
                store->path);
}

enum status store_read_rows(struct store *store, const struct entry *entry, struct vector_kind kind, int64_t from,
                            int64_t to, rows_visitor *visit, void *context, struct error *error) {
    const int64_t shift = entry->start - 1, length = entry->stop - shift;
    sqlite3_stmt *row;
    if (kind.pooling)
        TRY(sql_start(
            store, "SELECT vector, 1, ?4, ?4 FROM vectors WHERE sequence = ?1 AND layer = ?2 AND pooling = ?3",
            VALUES(INTEGER(entry->sequence), INTEGER(kind.layer), TEXT(kind.pooling), INTEGER(length)), &row, error));
    else
        TRY(sql_start(store,
                      "SELECT matrix, start, stop, row_span FROM residue_chunks WHERE sequence = ? AND layer = ? AND "
                      "stop >= ? AND start <= ? ORDER BY start",
                      VALUES(INTEGER(entry->sequence), INTEGER(kind.layer), INTEGER(from - shift), INTEGER(to - shift)),
                      &row, error));
    for (bool has_row, any = false;; any = true) {
        TRY(sql_step(store, row, &has_row, error));
        if (!has_row)
            return any ? STATUS_OK : wrong_size(store, error);
        const char *values = sqlite3_column_blob(row, 0);
        const int64_t start = shift + sqlite3_column_int64(row, 1), stop = shift + sqlite3_column_int64(row, 2);
        const int64_t span = sqlite3_column_int(row, 3), row_bytes = (int64_t)sizeof(float) * kind.width;
        if (!values || span < 1 || sqlite3_column_bytes(row, 0) != (stop - start + 1) / span * row_bytes)
            return wrong_size(store, error);
        const int64_t before = from > start ? (from - start) / span : 0,
                      through = ((to < stop ? to : stop) - start) / span + 1;
        TRY(visit(
            context, entry,
            (struct rows){values + before * row_bytes, through - before, start + before * span, (int)span, kind.width},
            error));
    }
}

enum status store_next_vectors(struct vector_cursor *cursor, int most, float *vectors, int64_t *ordinals, int *count,
                               struct error *error) {
    const size_t bytes = sizeof(float) * cursor->kind.width;
    sqlite3_stmt *row = cursor->statement;
    if (!row)
        TRY(sql_start(cursor->store,
                      "SELECT ordinal, vector FROM embeddings WHERE layer = ? AND pooling = ? ORDER BY ordinal",
                      VALUES(INTEGER(cursor->kind.layer), TEXT(cursor->kind.pooling)), &row, error));
    cursor->statement = row;
    for (*count = 0; *count < most && !cursor->ended; ++*count) {
        bool has_row;
        TRY(sql_step(cursor->store, row, &has_row, error));
        cursor->ended = !has_row;
        if (!has_row)
            break;
        const void *vector = sqlite3_column_blob(row, 1);
        if (!vector || (size_t)sqlite3_column_bytes(row, 1) != bytes)
            return wrong_size(cursor->store, error);
        memcpy((char *)vectors + *count * bytes, vector, bytes);
        ordinals[*count] = sqlite3_column_int64(row, 0);
    }
    return STATUS_OK;
}
