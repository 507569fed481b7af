// An id without bars is its own accession.
#include "io/export/names.h"

#include <inttypes.h>

const char *const KEYS_NAMES[KEYS_COUNT] = {"id", "accession", "header"};

void name_add_header(struct text *text, const struct entry *entry) {
    const bool is_described = *entry->description && !entry->is_region;
    text_printf(text, "%s%s%s", entry->id, is_described ? " " : "", is_described ? entry->description : "");
}

void name_record(struct text *name, const struct entry *entry, enum keys keys) {
    const char *bar = strchr(entry->id, '|');
    struct text key = {0};
    if (keys == KEYS_HEADER)
        name_add_header(&key, entry);
    else if (keys == KEYS_ACCESSION && bar && strcspn(bar + 1, "|"))
        text_add(&key, bar + 1, strcspn(bar + 1, "|"));
    else
        text_add(&key, entry->id, strlen(entry->id));
    name->length = 0;
    name->failed |= key.failed;
    if (!key.failed)
        text_add_cell(name, key.data, strcmp(key.data, ".") ? "/@" : ".");
    if (entry->is_region)
        text_printf(name, ":%" PRId64 "-%" PRId64, entry->start, entry->stop);
    text_free(&key);
}
