// Adds an input's records, and recognises those that are already there.
//
// An input is known by its records, not by its name or its bytes, so a pipe resumes like a file. Each stored record has
// a trail: a hash of its source up to it. The input follows a source whose trails match its own. Where none goes on,
// it continues an unfinished source that ends there, or else becomes a new one, with a copy of the records so far.
#include <string.h>
#include <unistd.h>

#include "io/store/internal.h"

enum { RECORDS_WORTH_A_NEW_INDEX = 20000, SOURCES_WORTH_AN_INDEX = 16 };

#define ENTRY_COLUMNS                                                                                                  \
    "number, trail, line, id, description, length, sequence, note, unknown, beyond, start, strand, name"
#define TRAIL(store) BLOB(&(store)->trail, sizeof(store)->trail)

void store_begin_input(struct store *store, const char *path) {
    store->input_path = path;
    store->source = store->count = 0;
    store->appending = false;
    store->trail = (XXH128_hash_t){0, 0};
}

static XXH128_hash_t next_trail(XXH128_hash_t trail, const struct record *record) {
    const uint64_t parts[] = {trail.low64, trail.high64, record_identity(record)};
    return XXH3_128bits(parts, sizeof parts);
}

static bool path_is_gone(sqlite3_stmt *row, void *gone) {
    const char *path = (const char *)sqlite3_column_text(row, 0);
    *(bool *)gone = path && (!strcmp(path, "-") || access(path, F_OK) != 0);
    return path != NULL;
}

static bool take_other_input(sqlite3_stmt *row, void *warning) {
    const int64_t count = sqlite3_column_int64(row, 0);
    if (count)
        error_format(warning, STATUS_OK, ". It also has %s (%.300s%s), which ‹replace› drops unless you name %s too",
                     as_things(count, "other input").text, sql_text(row, 1), count > 1 ? ", ..." : "",
                     count > 1 ? "them" : "it");
    return true;
}

static enum status refuse_changed_input(struct store *store, struct error *error) {
    struct error others = {0};
    TRY(sql_rows(store, "SELECT count(*), min(path) FROM inputs WHERE path <> ? AND NOT hidden",
                 VALUES(TEXT(store->input_path)), take_other_input, &others, error));
    return FAIL(error, STATUS_USAGE, "%s has changed since it went into %s«replace»«or other file»%s",
                store->input_path, store->path, others.text);
}

// Checks the source's records from number `first` to the latest, before a new checksum could vouch for their damage.
static enum status check_shared_records(struct store *store, int64_t first, struct error *error) {
    int64_t intact;
    TRY(sql_integers(store,
                     "SELECT total(" ENTRY_IS_INTACT ") FROM " ENTRIES_AND_SEQUENCES
                     " WHERE source = ? AND number BETWEEN ? AND ?",
                     VALUES(INTEGER(store->source), INTEGER(first), INTEGER(store->count)), &intact, 1, error));
    return intact == store->count - first + 1 ? STATUS_OK
                                              : store_damaged(store, "a record is not as it was stored", error);
}

// A file that has not changed still gives other records, where the first version of the input rules misread it. If
// those rules made the source, and a record of that id on that line, the source is hidden until the run replaces it.
static enum status hide_misread_source(struct store *store, const struct record *record, struct error *error) {
    return sql_run(
        store,
        "UPDATE inputs AS i SET hidden = 1 WHERE path = ? AND path <> '-' AND path <> '" SHARD_SOURCE "' "
        "AND source <= (SELECT value FROM facts WHERE key = 'last_source_of_cleaning_1') "
        "AND EXISTS (SELECT 1 FROM entries WHERE source = i.source AND number = ? AND line = ? AND instr(id, ?))",
        VALUES(TEXT(store->input_path), INTEGER(store->count + 1), INTEGER(record->line), TEXT(record->id)), error);
}

// Makes the input the source `source`, or a new one if that is 0.
static enum status settle(struct store *store, int64_t source, struct error *error) {
    const char *path = store->input_path;
    int64_t clash[2];
    TRY(sql_integers(store,
                     "SELECT count(*), total(source = ?2) FROM inputs WHERE path = ?1 AND path <> '-' AND NOT hidden",
                     VALUES(TEXT(path), INTEGER(source)), clash, 2, error));
    if (clash[0] && !clash[1] && !strcmp(path, SHARD_SOURCE))
        return FAIL(error, STATUS_USAGE, "%s is a shard of other input; delete it«or other file»", store->path);
    if (clash[0] && !clash[1])
        return refuse_changed_input(store, error);

    if (source) {
        bool moved = false;
        TRY(sql_rows(store, "SELECT path FROM inputs WHERE source = ?", VALUES(INTEGER(source)), path_is_gone, &moved,
                     error));
        TRY(sql_run(store,
                    "UPDATE inputs SET path = CASE WHEN ? OR hidden THEN ? ELSE path END, hidden = 0 WHERE source = ?",
                    VALUES(INTEGER(moved && *path == '/'), TEXT(path), INTEGER(source)), error));
    } else {
        TRY(store_note_change(store, error));
        TRY(check_shared_records(store, 1, error));
        TRY(sql_run(store, "INSERT INTO inputs (path) VALUES (?)", VALUES(TEXT(path)), error));
        source = sqlite3_last_insert_rowid(store->db);
        TRY(sql_run(
            store,
            "INSERT INTO entries (ordinal, source, " ENTRY_COLUMNS ") SELECT ? + number, ?, " ENTRY_COLUMNS
            " FROM entries "
            "WHERE source = ? AND number <= ? ORDER BY number",
            VALUES(INTEGER(store->last_ordinal), INTEGER(source), INTEGER(store->source), INTEGER(store->count)),
            error));
        TRY(sql_run(store, "UPDATE entries AS e SET checksum = " ENTRY_CHECKSUM " WHERE source = ?",
                    VALUES(INTEGER(source)), error));
        store->last_ordinal += store->count;
    }
    store->source = source;
    return STATUS_OK;
}

// Finds a source that has exactly the records read so far. found[1] says whether it is complete.
static enum status find_equal(struct store *store, bool may_be_complete, int64_t found[2], struct error *error) {
    return sql_integers(
        store,
        "SELECT i.source, i.content_hash IS NOT NULL FROM inputs i "
        "WHERE (i.content_hash IS NULL OR i.content_hash = CASE WHEN ?3 THEN ?2 END) "
        "AND (?1 = 0 OR EXISTS (SELECT 1 FROM entries WHERE source = i.source AND number = ?1 AND trail = ?2)) "
        "AND NOT EXISTS (SELECT 1 FROM entries WHERE source = i.source AND number = ?1 + 1) "
        "ORDER BY i.path = ?4 DESC, 2 DESC LIMIT 1",
        VALUES(INTEGER(store->count), TRAIL(store), INTEGER(may_be_complete), TEXT(store->input_path)), found, 2,
        error);
}

enum { ORDINAL, SEQUENCE, SOURCE, MATCH_COLUMNS };

// `trails` starts as a view that tries each source in turn. With many sources, a table takes its place.
static enum status index_trails(struct store *store, struct error *error) {
    int64_t sources;
    if (!store->trails_through) {
        TRY(sql_integers(store, "SELECT count(*) FROM inputs", NULL, &sources, 1, error));
        if (sources < SOURCES_WORTH_AN_INDEX || !store->last_ordinal)
            return STATUS_OK;
        TRY(sql_script(store,
                       "DROP VIEW trails; CREATE TEMP TABLE trails (trail BLOB PRIMARY KEY, number INTEGER, source "
                       "INTEGER) WITHOUT ROWID",
                       error));
    }
    const int64_t after = store->trails_through;
    store->trails_through = store->last_ordinal;
    return sql_run(
        store,
        "INSERT OR IGNORE INTO trails SELECT trail, number, source FROM entries WHERE ordinal > ? ORDER BY trail",
        VALUES(INTEGER(after)), error);
}

// Finds the stored record that the next one would be. match[ORDINAL] is 0 if there is none.
static enum status find_match(struct store *store, XXH128_hash_t trail, int64_t match[MATCH_COLUMNS],
                              struct error *error) {
    TRY(sql_integers(store,
                     "SELECT ordinal, sequence, source FROM entries WHERE source = ? AND number = ? AND trail = ?",
                     VALUES(INTEGER(store->source), INTEGER(store->count + 1), BLOB(&trail, sizeof trail)), match,
                     MATCH_COLUMNS, error));
    if (match[ORDINAL])
        return STATUS_OK;
    TRY(index_trails(store, error));
    return sql_integers(store,
                        "SELECT ordinal, sequence, source FROM entries WHERE number = ?1 AND source = coalesce("
                        "(SELECT e.source FROM inputs i CROSS JOIN entries e ON e.source = i.source "
                        " WHERE path = ?3 AND number = ?1 AND trail = ?2), "
                        "(SELECT source FROM trails WHERE number = ?1 AND trail = ?2))",
                        VALUES(INTEGER(store->count + 1), BLOB(&trail, sizeof trail), TEXT(store->input_path)), match,
                        MATCH_COLUMNS, error);
}

static enum status add_sequence(struct store *store, const uint8_t *hash, int64_t ordinal,
                                const struct sequence_outcome *outcome, int64_t *sequence, struct error *error) {
    TRY(store_note_change(store, error));
    *sequence = ++store->last_sequence;
    if (outcome)
        return sql_run(store, "INSERT INTO sequences VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       VALUES(INTEGER(*sequence), BLOB(hash, 16), INTEGER(ordinal), OUTCOME_VALUES(store, outcome)),
                       error);
    return sql_run(store, "INSERT INTO sequences (sequence, hash, ordinal, status) VALUES (?, ?, ?, 'pending')",
                   VALUES(INTEGER(*sequence), BLOB(hash, 16), INTEGER(ordinal)), error);
}

// Looks a sequence up, and adds it if it is new. *wanted says whether it must now be computed, for the record
// `ordinal`.
static enum status find_sequence(struct store *store, const uint8_t *hash, int64_t ordinal,
                                 const struct sequence_outcome *outcome, int64_t *sequence, bool *wanted,
                                 struct error *error) {
    TRY(sql_run(store, "INSERT OR IGNORE INTO known VALUES (?, ?, 0)",
                VALUES(BLOB(hash, 16), INTEGER(store->last_sequence + 1)), error));
    *wanted = sqlite3_changes(store->db);
    if (*wanted)
        return add_sequence(store, hash, ordinal, outcome, sequence, error);
    int64_t known[2];
    TRY(sql_integers(store, "SELECT sequence, wanted FROM known WHERE hash = ?", VALUES(BLOB(hash, 16)), known, 2,
                     error));
    *sequence = known[0];
    *wanted = known[1];
    if (!*wanted)
        return STATUS_OK;
    TRY(store_note_change(store, error));
    TRY(sql_run(store, "UPDATE known SET wanted = 0 WHERE hash = ?", VALUES(BLOB(hash, 16)), error));
    TRY(sql_run(store, "UPDATE sequences SET ordinal = ?, status = 'pending', note = NULL WHERE sequence = ?",
                VALUES(INTEGER(ordinal), INTEGER(*sequence)), error));
    return outcome ? store_put_outcome(store, *sequence, outcome, error) : STATUS_OK;
}

static enum status insert_entry(struct store *store, const struct record *record, int64_t sequence,
                                struct error *error) {
    TRY(store_note_change(store, error));
    if (++store->added == RECORDS_WORTH_A_NEW_INDEX)
        TRY(sql_script(store, // the end of the run builds them again
                       "DROP INDEX IF EXISTS entries_by_id; DROP INDEX IF EXISTS entries_by_accession;"
                       "DROP INDEX IF EXISTS entries_by_name",
                       error));
    return sql_run(store,
                   "INSERT INTO entries (source, " ENTRY_COLUMNS ", ordinal, origin, fingerprint, checksum) "
                   "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
                   "checksum_of(?15, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14))",
                   VALUES(INTEGER(store->source), INTEGER(store->count), TRAIL(store), INTEGER(record->line),
                          TEXT(record->id), TEXT(record->description), INTEGER(record->length),
                          INTEGER_IF(sequence, sequence), TEXT(record->note), INTEGER(record->unknown),
                          INTEGER(record->beyond), INTEGER_IF(record->start, record->start), INTEGER(record->strand),
                          TEXT(record->name), INTEGER(store->last_ordinal), INTEGER_IF(record->ordinal, record->origin),
                          INTEGER_IF(record->ordinal, record->fingerprint)),
                   error);
}

static enum status update_entry(struct store *store, const struct record *record, int64_t sequence, int64_t ordinal,
                                struct error *error) {
    TRY(store_note_change(store, error));
    TRY(check_shared_records(store, store->count, error));
    TRY(sql_run(store,
                "UPDATE entries SET sequence = ?, length = ?, note = ?, unknown = ?, beyond = ? WHERE ordinal = ?",
                VALUES(INTEGER_IF(sequence, sequence), INTEGER(record->length), TEXT(record->note),
                       INTEGER(record->unknown), INTEGER(record->beyond), INTEGER(ordinal)),
                error));
    return sql_run(store, "UPDATE entries AS e SET checksum = " ENTRY_CHECKSUM " WHERE ordinal = ?",
                   VALUES(INTEGER(ordinal)), error);
}

enum status store_add_finished_record(struct store *store, const struct record *record,
                                      const struct sequence_outcome *outcome, bool unique, int64_t *to_compute,
                                      struct error *error) {
    return store_add_trailed_record(store, record, next_trail(store->trail, record), outcome, unique, to_compute,
                                    error);
}

enum status store_add_trailed_record(struct store *store, const struct record *record, XXH128_hash_t trail,
                                     const struct sequence_outcome *outcome, bool unique, int64_t *to_compute,
                                     struct error *error) {
    int64_t match[MATCH_COLUMNS] = {0}, unfinished[2], sequence = 0;
    if (!store->appending)
        TRY(find_match(store, trail, match, error));
    if (match[ORDINAL]) {
        store->source = match[SOURCE];
    } else if (!store->appending) {
        if (record->reread)
            TRY(hide_misread_source(store, record, error));
        TRY(find_equal(store, false, unfinished, error));
        TRY(settle(store, unfinished[0], error));
        store->appending = true;
    }
    store->trail = trail;
    store->count++;

    bool wanted = unique && record->usable && !match[ORDINAL];
    if (!match[ORDINAL])
        store->last_ordinal = record->ordinal ? record->ordinal : store->last_ordinal + 1;
    if (wanted)
        TRY(add_sequence(store, record->hash, store->last_ordinal, outcome, &sequence, error));
    else if (record->usable)
        TRY(find_sequence(store, record->hash, match[ORDINAL] ? match[ORDINAL] : store->last_ordinal, outcome,
                          &sequence, &wanted, error));
    if (!match[ORDINAL]) {
        TRY(insert_entry(store, record, sequence, error));
    } else if (sequence != match[SEQUENCE] && (sequence || !outcome)) {
        // Another limit or newer rules clean or skip it otherwise. A merge never takes a result away.
        TRY(update_entry(store, record, sequence, match[ORDINAL], error));
    }
    *to_compute = wanted ? sequence : 0;
    return STATUS_OK;
}

enum status store_add_record(struct store *store, const struct record *record, int64_t *to_compute,
                             struct error *error) {
    return store_add_finished_record(store, record, NULL, false, to_compute, error);
}

enum status store_note_reading(struct store *store, struct error *error) {
    const int64_t count = store->count;
    store->count = 0;
    return sql_run(store, "INSERT INTO readings VALUES (?, ?)", VALUES(INTEGER(store->source), INTEGER(count)), error);
}

enum status store_end_input(struct store *store, bool *known, struct error *error) {
    int64_t equal[2] = {0};
    if (!store->appending) {
        TRY(find_equal(store, true, equal, error));
        TRY(settle(store, equal[0], error));
    }
    *known = equal[1];
    TRY(sql_run(store, "UPDATE inputs SET content_hash = ? WHERE source = ?",
                VALUES(TRAIL(store), INTEGER(store->source)), error));
    return store_note_reading(store, error);
}

enum status store_put_manifest(struct store *store, const struct manifest *manifest, struct error *error) {
    for (size_t i = 0; i < manifest->paths.count; i++)
        TRY(sql_run(store, "REPLACE INTO origins VALUES (?, ?)", VALUES(INTEGER(i), TEXT(manifest->paths.items[i])),
                    error));
    return sql_run(store, "REPLACE INTO facts VALUES ('split', ?)", VALUES(TEXT(manifest->split.text)), error);
}
