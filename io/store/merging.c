// The checksum is a sum over the stored blobs, so their order does not matter, and a merge that resumes goes on with
// it.
#include "io/store/merging.h"

#include <fcntl.h>
#include <string.h>

#include "io/store/internal.h"

static bool take_path(sqlite3_stmt *row, void *manifest) {
    return sql_text(row, 0) && manifest_add(manifest, sql_text(row, 0));
}

static bool take_split(sqlite3_stmt *row, void *manifest) {
    ((struct manifest *)manifest)->split = phrase_format("%s", sql_text(row, 0) ? sql_text(row, 0) : "");
    return true;
}

enum status store_read_manifest(struct store *store, struct manifest *manifest, struct error *error) {
    if (!store->has_schema)
        return STATUS_OK;
    TRY(sql_rows(store, "SELECT path FROM origins ORDER BY origin", NULL, take_path, manifest, error));
    return sql_rows(store, "SELECT value FROM facts WHERE key = 'split'", NULL, take_split, manifest, error);
}

static bool take_hash(sqlite3_stmt *row, void *repeats) {
    const void *hash = sqlite3_column_blob(row, 0);
    if (hash && sqlite3_column_bytes(row, 0) == 16)
        repeats_add(repeats, hash);
    return true;
}

// There may be thousands of shards open, so each keeps only a few pages.
enum status store_shard_survey(struct store *shard, struct repeats *repeats, struct error *error) {
    TRY(sql_script(shard, "PRAGMA cache_size = 12", error));
    return sql_rows(shard, "SELECT hash FROM entries CROSS JOIN sequences USING (sequence)", NULL, take_hash, repeats,
                    error);
}

enum {
    ORDINAL,
    ORIGIN,
    LINE,
    ID,
    DESCRIPTION,
    LENGTH,
    UNKNOWN,
    BEYOND,
    START,
    STRAND,
    NAME,
    NOTE,
    FINGERPRINT,
    SEQUENCE,
    HASH,
    FAILED,
    OWN_NOTE,
    RUN,
    DEVICE,
    SECONDS,
    BATCH_SIZE,
    BATCH_SECONDS
};

enum status store_shard_next(struct shard_cursor *cursor, struct error *error) {
    sqlite3_stmt *row = cursor->statement;
    bool has_row;
    if (!row) {
        TRY(sql_start(
            cursor->store,
            "SELECT e.ordinal, origin, line, id, description, length, unknown, beyond, start, strand, name, e.note, "
            "fingerprint, e.sequence, hash, status <> 'done', s.note, run_id, device, seconds, batch_size, "
            "batch_seconds "
            "FROM entries e LEFT JOIN sequences s ON s.sequence = e.sequence ORDER BY e.ordinal",
            NULL, &row, error));
    }
    cursor->statement = row;
    TRY(sql_step(cursor->store, row, &has_row, error));
    cursor->ended = !has_row;
    if (!has_row)
        return STATUS_OK;
    const void *hash = sqlite3_column_blob(row, HASH);
    struct record *record = &cursor->record;
    *record = (struct record){
        .id = sql_text(row, ID),
        .description = sql_text(row, DESCRIPTION),
        .name = sql_text(row, NAME),
        .note = sql_text(row, NOTE),
        .line = sqlite3_column_int64(row, LINE),
        .length = sqlite3_column_int64(row, LENGTH),
        .unknown = sqlite3_column_int64(row, UNKNOWN),
        .start = sqlite3_column_int64(row, START),
        .strand = (enum strand)sqlite3_column_int(row, STRAND),
        .usable = hash && sqlite3_column_bytes(row, HASH) == sizeof record->hash,
        .beyond = sqlite3_column_int(row, BEYOND),
        .fingerprint = (uint64_t)sqlite3_column_int64(row, FINGERPRINT),
        .ordinal = sqlite3_column_int64(row, ORDINAL),
        .origin = sqlite3_column_int(row, ORIGIN),
    };
    if (hash && record->usable)
        memcpy(record->hash, hash, sizeof record->hash);
    return record->id && record->description ? STATUS_OK : FAIL_NO_MEMORY(error);
}

// Parcels. Each record is a `struct packed`, its strings, and a `struct part` before each of its blobs.

enum { STRINGS = 6 };

struct packed {
    struct record record;
    struct sequence_outcome outcome;
    size_t string_sizes[STRINGS]; // 0 for NULL
    size_t size;                  // of all of it
    uint64_t checksum;
    bool unique;
};

static const char **string_of(struct packed *packed, int index) {
    const char **const strings[STRINGS] = {&packed->record.id,   &packed->record.description, &packed->record.name,
                                           &packed->record.note, &packed->outcome.device,     &packed->outcome.note};
    return strings[index];
}

struct packing {
    struct text *parcel;
    uint64_t checksum;
};

static enum status pack_part(void *context, const struct part *part, const void *blob, struct error *error) {
    struct packing *packing = context;
    text_add(packing->parcel, part, sizeof *part);
    text_add(packing->parcel, blob, part->bytes);
    packing->checksum += XXH3_64bits(blob, part->bytes);
    return packing->parcel->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

enum status store_shard_pack(const struct shard_cursor *cursor, const struct repeats *repeats, struct text *parcel,
                             struct error *error) {
    sqlite3_stmt *row = cursor->statement;
    const size_t start = parcel->length;
    struct packed packed = {cursor->record,
                            .outcome = {sql_text(row, DEVICE), sql_text(row, OWN_NOTE), sqlite3_column_int(row, FAILED),
                                        sqlite3_column_double(row, SECONDS), sqlite3_column_double(row, BATCH_SECONDS),
                                        sqlite3_column_int(row, BATCH_SIZE),
                                        cursor->first_run + sqlite3_column_int64(row, RUN)}};
    packed.unique = !repeats_may_have(repeats, cursor->record.hash);
    text_add(parcel, &packed, sizeof packed);
    for (int i = 0; i < STRINGS; i++) {
        const char *string = *string_of(&packed, i);
        packed.string_sizes[i] = string ? strlen(string) + 1 : 0;
        text_add(parcel, string ? string : "", packed.string_sizes[i]);
    }
    struct packing packing = {parcel, 0};
    if (packed.record.usable && !packed.outcome.failed)
        TRY(store_visit_parts(cursor->store, sqlite3_column_int64(row, SEQUENCE), pack_part, &packing, error));
    packed.checksum = packing.checksum;
    if (parcel->failed)
        return FAIL_NO_MEMORY(error);
    packed.size = parcel->length - start;
    memcpy(parcel->data + start, &packed, sizeof packed);
    return STATUS_OK;
}

// An odd factor ties the blobs to their sequence, and loses nothing.
static uint64_t checksum_of(int64_t sequence, uint64_t hashes) {
    return (2 * (uint64_t)sequence + 1) * hashes;
}

enum status store_merge_unpack(struct store *merged, const char **at,
                               enum status (*before)(void *context, const struct record *record, struct error *error),
                               void *context, struct error *error) {
    struct packed packed;
    int64_t sequence;
    memcpy(&packed, *at, sizeof packed);
    const char *next = *at + sizeof packed;
    *at += packed.size;
    for (int i = 0; i < STRINGS; next += packed.string_sizes[i++])
        *string_of(&packed, i) = packed.string_sizes[i] ? next : NULL;
    packed.record.ordinal = 0;
    TRY(before(context, &packed.record, error));
    TRY(store_add_finished_record(merged, &packed.record, &packed.outcome, packed.unique, &sequence, error));
    for (struct part part; sequence && next < *at; next += part.bytes) {
        memcpy(&part, next, sizeof part);
        next += sizeof part;
        TRY(store_put_part(merged, sequence, &part, next, error));
    }
    merged->checksum += sequence ? checksum_of(sequence, packed.checksum) : 0;
    return STATUS_OK;
}

void store_start_flush(const struct store *store) {
    (void)sync_file_range(store->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE); // only a hint
}

// The merge as a whole

static enum status copy_runs(struct store *merged, const struct shard_cursor *shard, int64_t *count,
                             struct error *error) {
    sqlite3_stmt *from, *to;
    TRY(sql_start(shard->store, "SELECT * FROM runs ORDER BY run_id", NULL, &from, error));
    for (bool has_row;; ++*count) {
        TRY(sql_step(shard->store, from, &has_row, error));
        if (!has_row)
            return STATUS_OK;
        TRY(sql_start(merged, "REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                      VALUES(INTEGER(shard->first_run + sqlite3_column_int64(from, 0))), &to, error));
        for (int i = 1; i < sqlite3_column_count(from); i++) {
            if (sqlite3_bind_value(to, i + 1, sqlite3_column_value(from, i)) != SQLITE_OK)
                return sql_failure(merged, error);
        }
        TRY(sql_step(merged, to, &has_row, error));
    }
}

// Each shard's runs get a fixed range of numbers, so copying them again changes nothing.
enum status store_begin_merge(struct store *merged, const struct settings *settings, const struct manifest *manifest,
                              struct shard_cursor *shards, int count, struct error *error) {
    int64_t runs = 0, checksum;
    TRY(store_create_schema(merged, settings, error));
    TRY(sql_script(merged, "BEGIN IMMEDIATE", error));
    TRY(sql_run(merged, "REPLACE INTO facts VALUES ('split', ?)", VALUES(TEXT(manifest->split.text)), error));
    for (int i = 0; i < count; i++) {
        shards[i].first_run = runs;
        TRY(copy_runs(merged, &shards[i], &runs, error));
    }
    TRY(sql_integers(merged, "SELECT value FROM facts WHERE key = 'checksum'", NULL, &checksum, 1, error));
    merged->checksum = (uint64_t)checksum;
    return sql_script(merged, "COMMIT", error);
}

enum status store_save_checksum(struct store *merged, struct error *error) {
    return sql_run(merged, "REPLACE INTO facts VALUES ('checksum', ?)", VALUES(INTEGER(merged->checksum)), error);
}

static bool add_blob(sqlite3_stmt *row, void *checksum) {
    const void *blob = sqlite3_column_blob(row, 1);
    *(uint64_t *)checksum += checksum_of(sqlite3_column_int64(row, 0), XXH3_64bits(blob, sqlite3_column_bytes(row, 1)));
    return true;
}

static int should_stop(void *stop_requested) {
    return (*(bool (**)(void))stop_requested)();
}

// The vectors are most of the file, so they are read only once: through their indexes, which checks those too.
static enum status verify(struct store *merged, struct error *error) {
    uint64_t checksum = 0;
    int64_t found[2];
    bool complete;
    TRY(sql_rows(merged,
                 "SELECT sequence, vector FROM vectors INDEXED BY vectors_by_sequence WHERE sequence > 0 UNION ALL "
                 "SELECT sequence, matrix FROM residue_chunks INDEXED BY residue_chunks_by_sequence WHERE sequence > 0",
                 NULL, add_blob, &checksum, error));
    TRY(sql_integers(
        merged,
        "SELECT value, (SELECT quick_check = 'ok' FROM pragma_quick_check('entries')) "
        "AND (SELECT quick_check = 'ok' FROM pragma_quick_check('sequences')) FROM facts WHERE key = 'checksum'",
        NULL, found, 2, error));
    TRY(store_is_complete(merged, &complete, error));
    return complete && found[1] && (uint64_t)found[0] == checksum
               ? STATUS_OK
               : FAIL(error, STATUS_FAILED,
                      "%s does not hold what was copied into it; check the disk, delete it and merge again",
                      merged->path);
}

enum status store_verify_merge(struct store *merged, bool (*stop_requested)(void), struct error *error) {
    sqlite3_progress_handler(merged->db, 100000, should_stop, &stop_requested);
    const enum status status = verify(merged, error);
    sqlite3_progress_handler(merged->db, 0, NULL, NULL);
    return status != STATUS_OK && stop_requested() ? FAIL(error, STATUS_STOPPED, "stopped") : status;
}
