// Counts and lists what a database holds.
#include <jansson.h>
#include <string.h>

#include "io/json.h"
#include "io/store/internal.h"

enum status store_count(struct store *store, struct store_counts *counts, struct error *error) {
    *counts = (struct store_counts){0};
    if (!store->has_schema)
        return STATUS_OK;
    int64_t n[10];
    TRY(sql_integers(store,
                     "SELECT count(*), total(status = 'done'), total(status = 'skipped'), total(status = 'failed'), "
                     "total(status = 'pending'), total(length * (status = 'done')), max(length * (status = 'done')), "
                     "total(beyond_trained_length AND status = 'done'), "
                     "(SELECT count(*) FROM sequences WHERE status = 'done'), "
                     "(SELECT total(seconds) * 1e6 FROM sequences) FROM records",
                     NULL, n, 10, error));
    *counts = (struct store_counts){n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], (double)n[9] / 1e6, false};
    return store_is_complete(store, &counts->complete, error);
}

static bool take_object(sqlite3_stmt *row, void *rows) {
    json_t *object = json_object();
    if (json_array_append_new(rows, object) != 0)
        return false;
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        const int type = sqlite3_column_type(row, i);
        json_t *value = type == SQLITE_NULL      ? json_null()
                        : type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(row, i))
                                                 : json_text((const char *)sqlite3_column_text(row, i));
        if (json_object_set_new(object, sqlite3_column_name(row, i), value) != 0)
            return false;
    }
    return true;
}

enum status store_list(struct store *store, const char *view, json_t **rows, struct error *error) {
    *rows = json_array();
    if (!*rows)
        return FAIL_NO_MEMORY(error);
    const char *sql = strcmp(view, "runs") ? "SELECT * FROM sources" : "SELECT * FROM runs";
    return store->has_schema ? sql_rows(store, sql, NULL, take_object, *rows, error) : STATUS_OK;
}
