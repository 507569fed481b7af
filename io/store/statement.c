// An authorizer lets only reading through, beyond the connection's being read-only.
#include "io/store/statement.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/store/internal.h"
#include "io/text/json.h"

// Functions

static float element(const void *blob, int index) {
    float value;
    memcpy(&value, (const char *)blob + sizeof value * index, sizeof value);
    return value;
}

// Gives the length that the arguments share. After 0, the result has been set: NULL for a NULL, or an error.
static int take_vectors(sqlite3_context *call, int count, sqlite3_value **arguments, const void **vectors) {
    for (int i = 0; i < count; i++) {
        if (sqlite3_value_type(arguments[i]) == SQLITE_NULL)
            return 0;
        const bool is_blob = sqlite3_value_type(arguments[i]) == SQLITE_BLOB;
        vectors[i] = sqlite3_value_blob(arguments[i]);
        const int bytes = sqlite3_value_bytes(arguments[i]);
        if (!is_blob || !vectors[i] || bytes % sizeof(float) || bytes != sqlite3_value_bytes(arguments[0])) {
            sqlite3_result_error(
                call, "vector functions take blobs of float32 that have one length, like embeddings.vector", -1);
            return 0;
        }
    }
    return sqlite3_value_bytes(arguments[0]) / (int)sizeof(float);
}

static void cosine(sqlite3_context *call, int count, sqlite3_value **arguments) {
    const void *v[2] = {0};
    double product = 0, first = 0, second = 0;
    for (int i = take_vectors(call, count, arguments, v) - 1; i >= 0; i--) {
        const double a = element(v[0], i), b = element(v[1], i);
        product += a * b, first += a * a, second += b * b;
    }
    if (first > 0 && second > 0)
        sqlite3_result_double(call, product / sqrt(first * second));
}

static void distance(sqlite3_context *call, int count, sqlite3_value **arguments) {
    const void *v[2] = {0};
    const int length = take_vectors(call, count, arguments, v);
    double sum = 0;
    for (int i = 0; i < length; i++)
        sum += pow((double)element(v[0], i) - element(v[1], i), 2);
    if (length)
        sqlite3_result_double(call, sqrt(sum));
}

static void to_json(sqlite3_context *call, int count, sqlite3_value **arguments) {
    const void *v[1] = {0};
    const int length = take_vectors(call, count, arguments, v);
    struct text text = {0};
    text_add_floats(&text, v[0], length);
    if (text.failed)
        sqlite3_result_error_nomem(call);
    else if (length)
        sqlite3_result_text64(call, text.data, text.length, SQLITE_TRANSIENT,
                              SQLITE_UTF8); // NOLINT(performance-no-int-to-ptr)
    text_free(&text);
}

// Statements

static int authorize(void *context, int action, const char *first, const char *second, const char *database,
                     const char *view) {
    static const char *const listings[] = {"table_info", "table_xinfo",     "index_list",
                                           "index_info", "integrity_check", "quick_check"};
    static const char *const values[] = {"user_version", "application_id", "page_size",
                                         "page_count",   "table_list",     "journal_mode"};
    (void)context, (void)database, (void)view;
    if (action == SQLITE_PRAGMA)
        return index_of(first, listings, 6) < 6 || (!second && index_of(first, values, 6) < 6) ? SQLITE_OK
                                                                                               : SQLITE_DENY;
    // Table-valued functions such as json_each ask to update the schema table, and never do.
    return action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_FUNCTION ||
                   action == SQLITE_RECURSIVE || (action == SQLITE_UPDATE && !strcmp(first, "sqlite_master"))
               ? SQLITE_OK
               : SQLITE_DENY;
}

static enum status statement_failure(struct store *store, struct error *error) {
    const int code = sqlite3_errcode(store->db);
    const char *message = sqlite3_errmsg(store->db);
    if (code == SQLITE_AUTH || code == SQLITE_OK || strstr(message, "cannot modify"))
        return FAIL(error, STATUS_USAGE, "sql only reads, and this statement would do more");
    if (code != SQLITE_ERROR && code != SQLITE_TOOBIG && code != SQLITE_MISMATCH)
        return sql_failure(store, error);
    return FAIL(error, STATUS_USAGE, "the SQL is wrong: %s%s", message,
                strstr(message, "no such table")
                    ? "; the views are records, embeddings, residue_embeddings, timings, sources, runs and settings"
                    : "");
}

static struct cell cell_of(sqlite3_stmt *row, int column, struct phrase *number) {
    const int type = sqlite3_column_type(row, column);
    if (type == SQLITE_NULL)
        return (struct cell){CELL_NULL, "", 0};
    if (type == SQLITE_FLOAT) {
        const double value = sqlite3_column_double(row, column);
        *number = phrase_format("%.15g", value);
        *number = isinf(value)                          ? phrase_format("%s", value > 0 ? "9e999" : "-9e999")
                  : strtod(number->text, NULL) == value ? *number
                                                        : phrase_format("%.17g", value);
        return (struct cell){CELL_NUMBER, number->text, strlen(number->text)};
    }
    const char *bytes = type == SQLITE_BLOB ? sqlite3_column_blob(row, column) : sql_text(row, column);
    return (struct cell){type == SQLITE_BLOB   ? CELL_BLOB
                         : type == SQLITE_TEXT ? CELL_TEXT
                                               : CELL_NUMBER,
                         bytes ? bytes : "", bytes ? sqlite3_column_bytes(row, column) : 0};
}

static enum status visit_rows(struct store *store, sqlite3_stmt *row, struct cell *cells, struct phrase *numbers,
                              cells_visitor *visit, void *context, struct error *error) {
    const int count = sqlite3_column_count(row);
    int code = sqlite3_step(row);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        return statement_failure(store, error);
    for (int i = 0; i < count; i++) {
        const char *name = sqlite3_column_name(row, i);
        if (!name)
            return FAIL_NO_MEMORY(error);
        cells[i] = (struct cell){CELL_TEXT, name, strlen(name)};
    }
    TRY(visit(context, cells, count, error));
    for (; code == SQLITE_ROW; code = sqlite3_step(row)) {
        for (int i = 0; i < count; i++)
            cells[i] = cell_of(row, i, &numbers[i]);
        TRY(visit(context, cells, count, error));
    }
    return code == SQLITE_DONE ? STATUS_OK : statement_failure(store, error);
}

static enum status prepare_one(struct store *store, const char *sql, sqlite3_stmt **statement, struct error *error) {
    const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    sqlite3_stmt *second = NULL;
    TRY(sql_script(store, "PRAGMA query_only = ON", error));
    if (sqlite3_create_function(store->db, "cosine", 2, flags, NULL, cosine, NULL, NULL) ||
        sqlite3_create_function(store->db, "distance", 2, flags, NULL, distance, NULL, NULL) ||
        sqlite3_create_function(store->db, "to_json", 1, flags, NULL, to_json, NULL, NULL) ||
        sqlite3_set_authorizer(store->db, authorize, NULL) || sqlite3_prepare_v2(store->db, sql, -1, statement, &sql))
        return statement_failure(store, error);
    const bool more = sqlite3_prepare_v2(store->db, sql, -1, &second, NULL) != SQLITE_OK || second;
    (void)sqlite3_finalize(second); // it never ran
    if (!*statement || more)
        return FAIL(error, STATUS_USAGE, "sql takes one statement, such as 'SELECT id, length FROM records'");
    return sqlite3_stmt_readonly(*statement) ? STATUS_OK : statement_failure(store, error);
}

enum status store_run_statement(struct store *store, const char *sql, cells_visitor *visit, void *context,
                                struct error *error) {
    sqlite3_stmt *statement = NULL;
    enum status status = prepare_one(store, sql, &statement, error);
    struct cell *cells = calloc(sqlite3_column_count(statement) + 1, sizeof *cells);
    struct phrase *numbers = calloc(sqlite3_column_count(statement) + 1, sizeof *numbers);
    if (status == STATUS_OK)
        status = cells && numbers ? visit_rows(store, statement, cells, numbers, visit, context, error)
                                  : FAIL_NO_MEMORY(error);
    (void)sqlite3_finalize(statement); // repeats the last step's result
    free(cells);
    free(numbers);
    return status;
}
