// Copies, hashes and frees records and manifests.
#include "io/sequence/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { FIXED_BYTES = 200 };

static size_t size_of(const char *string) {
    return string ? strlen(string) + 1 : 0;
}

size_t record_bytes(const struct record *record) {
    return FIXED_BYTES + size_of(record->id) + size_of(record->description) + size_of(record->name) +
           size_of(record->note) + (record->letters ? record->length : 0);
}

static const char *place(const char *from, size_t size, char **next) {
    *next += from ? size : 0;
    return from ? memcpy(*next - size, from, size) : NULL;
}

struct record *record_copy(const struct record *from) {
    struct record *record = malloc(sizeof *record + record_bytes(from) - FIXED_BYTES + size_of(from->remarks));
    if (!record)
        return NULL;
    char *next = (char *)(record + 1);
    *record = *from;
    record->next = NULL;
    record->id = place(from->id, size_of(from->id), &next);
    record->description = place(from->description, size_of(from->description), &next);
    record->name = place(from->name, size_of(from->name), &next);
    record->note = place(from->note, size_of(from->note), &next);
    record->remarks = place(from->remarks, size_of(from->remarks), &next);
    record->letters = place(from->letters, from->length, &next);
    return record;
}

static uint64_t hash_of(const char *string) {
    return XXH3_64bits(string, size_of(string));
}

uint64_t record_identity(const struct record *record) {
    const uint64_t parts[] = {hash_of(record->id),   hash_of(record->description),
                              hash_of(record->name), record->fingerprint,
                              record->start,         record->strand,
                              record->ordinal};
    return XXH3_64bits(parts, sizeof parts);
}

void records_free(struct record *first) {
    for (struct record *next; first; first = next) {
        next = first->next;
        free(first);
    }
}

void split_hash_add(struct split_hash *split_hash, const struct record *record) {
    const uint64_t parts[] = {split_hash->hash[0], split_hash->hash[1], record_identity(record), record->origin,
                              record->usable};
    const XXH128_hash_t hash = XXH3_128bits(parts, sizeof parts);
    *split_hash = (struct split_hash){split_hash->count + 1, {hash.low64, hash.high64}};
}

struct phrase split_hash_name(const struct split_hash *split_hash) {
    return phrase_format("%" PRId64 " %016" PRIx64 "%016" PRIx64, split_hash->count, split_hash->hash[1],
                         split_hash->hash[0]);
}

bool manifest_add(struct manifest *manifest, const char *path) {
    char **added = ARRAY_ADD(&manifest->paths);
    return added && (*added = strdup(path));
}

void manifest_free(struct manifest *manifest) {
    for (size_t i = 0; i < manifest->paths.count; i++)
        free(manifest->paths.items[i]);
    free(manifest->paths.items);
    *manifest = (struct manifest){0};
}
