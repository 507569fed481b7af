// Runs SQL with bound values, and turns SQLite's failures into advice.
#include <string.h>

#include "io/store/internal.h"

enum status store_damaged(const struct store *store, const char *sign, struct error *error) {
    return FAIL(error, STATUS_BAD_INPUT, "%s is damaged (%s); restore it from a copy, or embed into a new file",
                store->path, sign);
}

enum status sql_failure(struct store *store, struct error *error) {
    const int code = sqlite3_errcode(store->db), cause = sqlite3_system_errno(store->db);
    const char *path = store->path, *message = sqlite3_errmsg(store->db);
    if (code == SQLITE_NOMEM)
        return FAIL_NO_MEMORY(error);
    if (code == SQLITE_INTERRUPT || (code == SQLITE_BUSY && store->stopped))
        return FAIL(error, STATUS_STOPPED, "stopped");
    // Our own SQL is wrong only for tables that are not as we made them.
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR || code == SQLITE_TOOBIG)
        return store_damaged(store, message, error);
    // SQLite reports a quota or a limit on file size as a plain failure to write, and may not keep the cause.
    const int detail = sqlite3_extended_errcode(store->db);
    if (code == SQLITE_FULL || detail == SQLITE_IOERR_WRITE || detail == SQLITE_IOERR_SHMSIZE)
        return FAIL(error, STATUS_FAILED,
                    "cannot write %s: its disk, the temporary folder or a quota is full%s; committed work is kept, so "
                    "free some space and run the same command again",
                    path, code == SQLITE_FULL ? "" : ", or the disk is failing");
    if (code == SQLITE_BUSY)
        return FAIL(error, STATUS_FAILED, "%s is locked by another program; close that, and try again", path);
    if (code == SQLITE_READONLY)
        return FAIL(error, STATUS_FAILED, "cannot write %s: it or its folder is read-only", path);
    const bool has_cause = cause && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    return FAIL(error, STATUS_FAILED, "%s: %s%s%s", path, message, has_cause ? ": " : "",
                has_cause ? strerror(cause) : "");
}

enum status sql_script(struct store *store, const char *sql, struct error *error) {
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? STATUS_OK : sql_failure(store, error);
}

static enum status prepare(struct store *store, const char *sql, sqlite3_stmt **statement, struct error *error) {
    int i = 0;
    while (i < MOST_STATEMENTS && store->prepared[i].sql && store->prepared[i].sql != sql)
        i++;
    if (i == MOST_STATEMENTS)
        return FAIL(error, STATUS_FAILED, "internal error: too many SQL statements");
    if (!store->prepared[i].sql && sqlite3_prepare_v2(store->db, sql, -1, &store->prepared[i].statement, NULL))
        return sql_failure(store, error);
    store->prepared[i].sql = sql;
    *statement = store->prepared[i].statement;
    return STATUS_OK;
}

static int bind(sqlite3_stmt *statement, int index, const struct value *value) {
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, index, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, index, value->pointer, -1, SQLITE_STATIC);
    default:
        return sqlite3_bind_blob64(statement, index, value->pointer, value->integer, SQLITE_STATIC);
    }
}

enum status sql_start(struct store *store, const char *sql, const struct value *values, sqlite3_stmt **statement,
                      struct error *error) {
    TRY(prepare(store, sql, statement, error));
    (void)sqlite3_reset(*statement); // repeats the last step's result
    for (int i = 0; values && values[i].type; i++) {
        if (bind(*statement, i + 1, &values[i]) != SQLITE_OK)
            return sql_failure(store, error);
    }
    return STATUS_OK;
}

enum status sql_step(struct store *store, sqlite3_stmt *statement, bool *has_row, struct error *error) {
    const int code = sqlite3_step(statement);
    *has_row = code == SQLITE_ROW;
    return code == SQLITE_ROW || code == SQLITE_DONE ? STATUS_OK : sql_failure(store, error);
}

enum status sql_rows(struct store *store, const char *sql, const struct value *values,
                     bool (*visit)(sqlite3_stmt *row, void *context), void *context, struct error *error) {
    sqlite3_stmt *statement = NULL;
    TRY(sql_start(store, sql, values, &statement, error));
    for (bool has_row;;) {
        TRY(sql_step(store, statement, &has_row, error));
        if (!has_row)
            return STATUS_OK;
        if (visit && !visit(statement, context))
            return FAIL_NO_MEMORY(error);
    }
}

enum status sql_run(struct store *store, const char *sql, const struct value *values, struct error *error) {
    return sql_rows(store, sql, values, NULL, NULL, error);
}

struct integers {
    int64_t *columns;
    int count;
};

static bool take_integers(sqlite3_stmt *row, void *context) {
    struct integers *wanted = context;
    for (int i = 0; i < wanted->count; i++)
        wanted->columns[i] = sqlite3_column_int64(row, i);
    wanted->count = 0;
    return true;
}

enum status sql_integers(struct store *store, const char *sql, const struct value *values, int64_t *columns, int count,
                         struct error *error) {
    memset(columns, 0, count * sizeof *columns);
    return sql_rows(store, sql, values, take_integers, &(struct integers){columns, count}, error);
}
