// One thread takes the shards' records in the order of their ordinals. Another adds them as a run would, with their
// results.
#include "pipelines/merge.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/queue.h"
#include "pipelines/estimate.h"
#include "pipelines/shard_set.h"

#define COMMIT_SECONDS 10.0
enum { PARCEL_BYTES = 1 << 20, QUEUED_PARCELS = 8, PARCELS_TO_A_FLUSH = 16 };

struct merger {
    const struct observer *observer;
    struct shard_set set;
    char draft[PATH_MAX];
    struct store *store;
    struct settings found;
    struct queue *parcels;      // of struct text
    struct store_counts counts; // of the records so far
    int origin;                 // being added, or -1

    // The reading thread's
    struct error failure;
    struct repeats repeats; // looking every sequence up would be most of the writer's work
    struct heap_item *next; // each unfinished shard's next ordinal
    size_t unfinished;
    struct roll roll;
};

// Whether the open database is a merge of these shards.
static enum status is_same_merge(struct merger *m, bool *same, struct error *error) {
    struct manifest manifest = {0};
    TRY(store_read_settings(m->store, &m->found, error));
    const enum status status = store_read_manifest(m->store, &manifest, error);
    *same = !strcmp(manifest.split.text, m->set.manifest.split.text) && !settings_get(&m->found, "shard") &&
            !settings_difference(&m->found, &m->set.settings, false);
    manifest_free(&manifest);
    return status;
}

static enum status open_draft(struct merger *m, struct error *error) {
    struct stat about;
    const double needed = m->set.bytes - (stat(m->draft, &about) == 0 ? (double)about.st_size : 0),
                 room = free_disk(m->draft);
    if (room >= 0 && needed > room)
        return FAIL(error, STATUS_FAILED,
                    "merging needs %s more, and the disk of %s has %s free; free some, or use the shards as they are",
                    as_bytes(needed).text, m->draft, as_bytes(room).text);
    bool same;
    TRY(store_open(m->draft, STORE_CREATE, &m->store, error));
    TRY(is_same_merge(m, &same, error));
    if (m->found.count && !same)
        return FAIL(error, STATUS_USAGE, "%s is left from a merge of other shards; delete it", m->draft);
    return store_begin_merge(m->store, &m->set.settings, &m->set.manifest, m->set.shards, m->set.count, error);
}

// Reading

static void free_parcel(void *parcel) {
    if (parcel)
        text_free(parcel);
    free(parcel);
}

static enum status pack_next(struct merger *m, struct text *parcel, struct error *error) {
    const int64_t shard = m->next[0].value;
    struct shard_cursor *cursor = &m->set.shards[shard];
    if (cursor->record.ordinal != m->roll.count + 1 || (size_t)cursor->record.origin >= m->set.manifest.paths.count)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s does not fit the other shards at record %lld; they were split differently, or one is damaged",
                    m->set.paths[shard], (long long)m->roll.count + 1);
    roll_add(&m->roll, &cursor->record);
    TRY(store_shard_pack(cursor, &m->repeats, parcel, error));
    TRY(store_shard_next(cursor, error));
    const struct heap_item item =
        cursor->ended ? m->next[--m->unfinished] : (struct heap_item){(double)cursor->record.ordinal, shard};
    heap_replace_top(m->next, m->unfinished, item);
    return STATUS_OK;
}

static enum status pack_all(struct merger *m, struct error *error) {
    for (int i = 0; i < m->set.count; i++) {
        if (m->observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
        TRY(store_shard_survey(m->set.shards[i].store, &m->repeats, error));
        TRY(store_shard_next(&m->set.shards[i], error));
        if (!m->set.shards[i].ended)
            heap_add(m->next, m->unfinished++, (struct heap_item){(double)m->set.shards[i].record.ordinal, i});
    }
    for (int64_t sent = 1; m->unfinished; sent++) {
        struct text *parcel = calloc(1, sizeof *parcel);
        enum status status =
            parcel && text_reserve(parcel, PARCEL_BYTES + PARCEL_BYTES / 16) ? STATUS_OK : FAIL_NO_MEMORY(error);
        while (status == STATUS_OK && m->unfinished && parcel->length < PARCEL_BYTES)
            status = pack_next(m, parcel, error);
        if (status != STATUS_OK || !queue_push(m->parcels, parcel)) {
            free_parcel(parcel);
            return status;
        }
        if (sent % PARCELS_TO_A_FLUSH == 0)
            store_start_flush(m->store);
    }
    if (strcmp(roll_name(&m->roll).text, m->set.manifest.split.text) != 0)
        return FAIL(error, STATUS_BAD_INPUT,
                    "the shards' records are not those that were split, so one of them is damaged");
    return STATUS_OK;
}

static void *read_shards(void *context) {
    struct merger *m = context;
    m->failure.status = pack_all(m, &m->failure);
    queue_close(m->parcels);
    return NULL;
}

// Writing

static enum status follow_origin(void *context, const struct record *record, struct error *error) {
    struct merger *m = context;
    bool known;
    m->counts.records++;
    m->counts.skipped += !record->usable;
    if (record->origin != m->origin && m->origin >= 0)
        TRY(store_end_input(m->store, &known, error));
    if (record->origin != m->origin)
        store_begin_input(m->store, m->set.manifest.paths.items[m->origin = record->origin]);
    return STATUS_OK;
}

static enum status unpack_all(struct merger *m, struct error *error) {
    const double started = system_seconds(), total = strtod(m->set.manifest.split.text, NULL);
    double committed = started;
    for (struct text *parcel; (parcel = queue_pop(m->parcels, -1));) {
        enum status status = m->observer->stop_requested() ? FAIL(error, STATUS_STOPPED, "stopped") : STATUS_OK;
        for (const char *at = parcel->data; status == STATUS_OK && at < parcel->data + parcel->length;)
            status = store_merge_unpack(m->store, &at, follow_origin, m, error);
        free_parcel(parcel);
        TRY(status);
        const double now = system_seconds(), share = (double)m->counts.records / total;
        m->observer->progress(
            &(struct progress){as_things(m->counts.records, "record").text, share, (now - started) * (1 / share - 1)});
        if (now - committed >= COMMIT_SECONDS) {
            TRY(store_save_checksum(m->store, error));
            TRY(store_commit(m->store, error));
            committed = system_seconds();
        }
    }
    return STATUS_OK;
}

static enum status copy_all(struct merger *m, struct error *error) {
    pthread_t reader;
    bool known;
    if (pthread_create(&reader, NULL, read_shards, m) != 0)
        return FAIL(error, STATUS_NO_MEMORY, "cannot start a thread");
    const enum status status = unpack_all(m, error);
    queue_close(m->parcels);
    (void)pthread_join(reader, NULL); // cannot fail for a thread of ours
    TRY(status);
    *error = m->failure;
    return error->status == STATUS_OK ? store_end_input(m->store, &known, error) : error->status;
}

static enum status write_draft(struct merger *m, const char *command, struct error *error) {
    struct run_totals totals;
    m->next = calloc(m->set.count, sizeof *m->next);
    m->parcels = queue_create(QUEUED_PARCELS);
    if (!m->next || !m->parcels)
        return FAIL_NO_MEMORY(error);
    TRY(open_draft(m, error));
    TRY(store_begin_run(m->store, &m->set.settings,
                        &(struct run_description){command, "none", "none", .without_log = true}, error));
    const enum status status = copy_all(m, error);
    m->observer->progress(NULL);
    if (status != STATUS_OK && status != STATUS_STOPPED)
        return status;
    TRY(store_save_checksum(m->store, error));
    TRY(store_end_run(m->store, status == STATUS_OK ? RUN_DONE : RUN_STOPPED, &totals, error));
    m->counts.failed = totals.failed;
    m->counts.done = m->counts.records - m->counts.skipped - totals.failed;
    return status;
}

static enum status perform(struct merger *m, const char *database, const char *command, struct store_counts *counts,
                           struct error *error) {
    TRY(path_format(m->draft, error, "%s.merging", database));
    if (access(database, F_OK) == 0) {
        bool same;
        TRY(store_open(database, STORE_READ, &m->store, error));
        TRY(is_same_merge(m, &same, error));
        if (!same)
            return FAIL(error, STATUS_USAGE,
                        "%s is there already, and merge makes a new database; choose another file with -o", database);
        m->observer->note("%s already is the merge of these shards", database);
        return store_count(m->store, counts, error);
    }
    TRY(write_draft(m, command, error));
    TRY(store_verify_merge(m->store, m->observer->stop_requested, error));
    *counts = m->counts;
    if (rename(m->draft, database) != 0) // while it is still locked
        return FAIL(error, STATUS_FAILED, "cannot rename %s: %s", m->draft, strerror(errno));
    return STATUS_OK;
}

enum status merge(char *const *shards, int count, const char *database, const char *command,
                  const struct observer *observer, struct store_counts *counts, struct error *error) {
    struct merger *m = calloc(1, sizeof *m);
    if (!m)
        return FAIL_NO_MEMORY(error);
    m->observer = observer;
    m->origin = -1;
    enum status status = shard_set_open(shards, count, &m->set, error);
    if (status == STATUS_OK)
        status = perform(m, database, command, counts, error);
    (void)store_close(m->store); // it never has a write-ahead log
    shard_set_close(&m->set);
    queue_destroy(m->parcels, free_parcel);
    free(m->next);
    free(m);
    return status;
}
