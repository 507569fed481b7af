// A database's settings, in memory and in the file.
#include <stdio.h>
#include <string.h>

#include "io/store/internal.h"
#include "io/text/json.h"

void settings_add(struct settings *settings, const char *key, const char *value) {
    if (settings->count == MOST_SETTINGS)
        return;
    const int i = settings->count++;
    (void)snprintf(settings->entries[i].key, sizeof settings->entries[i].key, "%s", key); // both are long enough
    (void)snprintf(settings->entries[i].value, sizeof settings->entries[i].value, "%s", value);
}

const char *settings_get(const struct settings *settings, const char *key) {
    for (int i = 0; i < settings->count; i++) {
        if (!strcmp(settings->entries[i].key, key))
            return settings->entries[i].value;
    }
    return NULL;
}

json_t *settings_json(const struct settings *settings) {
    json_t *object = json_object();
    for (int i = 0; i < settings->count; i++) {
        if (json_object_set_new(object, settings->entries[i].key, json_text(settings->entries[i].value)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

enum status store_read_settings(struct store *store, struct settings *settings, struct error *error) {
    sqlite3_stmt *row;
    settings->count = 0;
    if (!store->format)
        return STATUS_OK;
    TRY(sql_start(store,
                  "SELECT s.key, s.value, f.value <> checksum_of(s.value) FROM settings s "
                  "LEFT JOIN facts f ON f.key = 'checksum:' || s.key ORDER BY s.key",
                  NULL, &row, error));
    for (bool has_row;;) {
        TRY(sql_step(store, row, &has_row, error));
        if (!has_row)
            return settings->count ? STATUS_OK : store_damaged(store, "its settings are missing", error);
        const char *key = sql_text(row, 0), *value = sql_text(row, 1);
        if (!key || !value || sqlite3_column_int(row, 2))
            return store_damaged(store, phrase_format("the setting %.32s is not as it was stored", key ? key : "").text,
                                 error);
        settings_add(settings, key, value);
    }
}
