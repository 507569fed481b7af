// Counts and lists what a database holds.
#include <jansson.h>

#include "io/store/internal.h"
#include "io/store/reading.h"
#include "io/text/json.h"

enum status store_count(struct store *store, struct store_counts *counts, struct error *error) {
    *counts = (struct store_counts){0};
    if (!store->format)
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

// An unknown base is a token of its own, and so are up to five bases before it: 30 letters more than 6-mers would take.
enum status store_count_longer(struct store *store, int64_t letters, int64_t *count, struct error *error) {
    return sql_integers(store,
                        "SELECT count(*) FROM shown_entries CROSS JOIN sequences USING (sequence) WHERE beyond "
                        "AND length + (strand > 0) * 5 * (6 * unknown + length % 6) > ? AND status = 'done'",
                        VALUES(INTEGER(letters)), count, 1, error);
}

json_t *counts_json(const struct store_counts *c) {
    // clang-format off
    return json_pack("{sb sI sI sI sI sI sI sI sI sI sf}",
        "complete", c->complete, "records", (json_int_t)c->records, "done", (json_int_t)c->done,
        "skipped", (json_int_t)c->skipped, "failed", (json_int_t)c->failed, "pending", (json_int_t)c->pending,
        "residues", (json_int_t)c->residues, "longest", (json_int_t)c->longest,
        "beyond_trained_length", (json_int_t)c->beyond_trained_length, "sequences", (json_int_t)c->sequences,
        "model_seconds", c->seconds);
    // clang-format on
}

static json_t *sql_json(sqlite3_stmt *row, int column) {
    const int type = sqlite3_column_type(row, column);
    return type == SQLITE_NULL      ? json_null()
           : type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(row, column))
           : type == SQLITE_FLOAT   ? json_real(sqlite3_column_double(row, column))
                                    : json_text(sql_text(row, column));
}

static bool take_object(sqlite3_stmt *row, void *rows) {
    json_t *object = json_object();
    if (json_array_append_new(rows, object) != 0)
        return false;
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        if (json_object_set_new(object, sqlite3_column_name(row, i), sql_json(row, i)) != 0)
            return false;
    }
    return true;
}

// The timings are every so many sequences, and the longest ones, since those are the rare ones.
enum status store_list(struct store *store, enum listing listing, int64_t most, json_t **rows, struct error *error) {
    static const char *const queries[] = {
        [LIST_SOURCES] = "SELECT * FROM sources",
        [LIST_RUNS] = "SELECT * FROM runs",
        [LIST_THROUGHPUT] = "SELECT r.*, coalesce(sequences, 0) AS sequences, coalesce(letters, 0) AS letters, "
                            "coalesce(seconds, 0) AS seconds FROM runs r LEFT JOIN "
                            "(SELECT run_id, count(*) AS sequences, sum(length) AS letters, total(seconds) AS seconds "
                            " FROM timings WHERE NOT reused GROUP BY run_id) USING (run_id)",
        [LIST_PROBLEMS] = "SELECT source, line, substr(id, 1, 200) AS id, start, stop, status, note FROM records "
                          "WHERE status IN ('skipped', 'failed') ORDER BY ordinal LIMIT ?",
        [LIST_TIMINGS] =
            "SELECT ordinal, substr(id, 1, 80) AS id, length, seconds, batch_size FROM timings WHERE NOT reused "
            "AND ordinal * 1000003 % 1048573 < 1048573.0 * ?1 / (SELECT count(*) FROM entries) UNION "
            "SELECT * FROM (SELECT ordinal, substr(id, 1, 80), length, seconds, batch_size FROM timings "
            "WHERE NOT reused ORDER BY length DESC LIMIT 100)",
    };
    *rows = json_array();
    if (!*rows)
        return FAIL_NO_MEMORY(error);
    const struct value *values = listing >= LIST_PROBLEMS ? VALUES(INTEGER(most)) : NULL;
    return store->format ? sql_rows(store, queries[listing], values, take_object, *rows, error) : STATUS_OK;
}
