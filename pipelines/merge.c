// Takes the shards' records in the order of their ordinals, and adds them as a run would, with results that are copied.
#include "pipelines/merge.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heap.h"
#include "pipelines/estimate.h"
#include "pipelines/shard_set.h"

#define COMMIT_SECONDS 2.0

struct merger {
    const struct observer *observer;
    struct shard_set set;
    char draft[PATH_MAX];
    struct store *store;
    struct settings found;
    struct heap_item *next; // each unfinished shard's next ordinal
    size_t unfinished;
    struct roll roll;
    int origin; // being added, or -1
};

// Whether the open database is a merge of these shards.
static enum status is_same_merge(struct merger *m, bool *same, struct error *error) {
    struct manifest manifest = {0};
    TRY(store_read_settings(m->store, &m->found, error));
    const enum status status = store_read_manifest(m->store, &manifest, error);
    *same = !strcmp(manifest.split.text, m->set.manifest.split.text) && !settings_get(&m->found, "shard") &&
            !settings_difference(&m->found, &m->set.settings);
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

static enum status add_record(struct merger *m, const struct shard_cursor *cursor, const char *path,
                              struct error *error) {
    struct record record = cursor->record;
    int64_t sequence;
    bool known;
    if (record.ordinal != m->roll.count + 1 || record.origin < m->origin ||
        (size_t)record.origin >= m->set.manifest.paths.count)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s does not fit the other shards at record %lld; they were split differently, or one is damaged",
                    path, (long long)m->roll.count + 1);
    roll_add(&m->roll, &record);
    if (record.origin != m->origin && m->origin >= 0)
        TRY(store_end_input(m->store, &known, error));
    if (record.origin != m->origin)
        store_begin_input(m->store, m->set.manifest.paths.items[m->origin = record.origin]);
    record.ordinal = 0;
    TRY(store_add_record(m->store, &record, &sequence, error));
    return sequence ? store_copy_result(m->store, sequence, cursor, error) : STATUS_OK;
}

static enum status add_next(struct merger *m, struct error *error) {
    const int64_t shard = m->next[0].value;
    struct shard_cursor *cursor = &m->set.shards[shard];
    TRY(add_record(m, cursor, m->set.paths[shard], error));
    TRY(store_shard_next(cursor, error));
    const struct heap_item item =
        cursor->ended ? m->next[--m->unfinished] : (struct heap_item){(double)cursor->record.ordinal, shard};
    heap_replace_top(m->next, m->unfinished, item);
    return STATUS_OK;
}

static enum status copy_all(struct merger *m, struct error *error) {
    const double started = system_seconds(), total = strtod(m->set.manifest.split.text, NULL);
    bool known;
    for (int i = 0; i < m->set.count; i++) {
        TRY(store_shard_next(&m->set.shards[i], error));
        if (!m->set.shards[i].ended)
            heap_add(m->next, m->unfinished++, (struct heap_item){(double)m->set.shards[i].record.ordinal, i});
    }
    for (double committed = started; m->unfinished;) {
        if (m->observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
        TRY(add_next(m, error));
        const double now = system_seconds(), share = (double)m->roll.count / total;
        if (m->roll.count % 1024 == 0)
            m->observer->progress(
                &(struct progress){as_things(m->roll.count, "record").text, share, (now - started) * (1 / share - 1)});
        if (now - committed >= COMMIT_SECONDS) {
            TRY(store_save_checksum(m->store, error));
            TRY(store_commit(m->store, error));
            committed = system_seconds();
        }
    }
    if (strcmp(roll_name(&m->roll).text, m->set.manifest.split.text) != 0)
        return FAIL(error, STATUS_BAD_INPUT,
                    "the shards' records are not those that were split, so one of them is damaged");
    return store_end_input(m->store, &known, error);
}

static enum status write_draft(struct merger *m, const char *command, struct error *error) {
    struct run_totals totals;
    m->next = calloc(m->set.count, sizeof *m->next);
    if (!m->next)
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
    TRY(store_count(m->store, counts, error));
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
    free(m->next);
    free(m);
    return status;
}
