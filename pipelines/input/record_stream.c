// The reading thread.
#include "pipelines/input/record_stream.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/queue.h"
#include "io/sequence/piece.h"

// The first chunk is the sample that a run's size is judged by. The cleaner has read that far ahead anyway.
enum { CHUNK_BYTES = 1 << 18, FIRST_CHUNK_BYTES = 1 << 20, QUEUED_CHUNKS = 4 };

struct intake {
    struct reading reading;
    struct shard_choice shard;
    struct split split;
    struct queue *chunks;
    atomic_int users; // the last one frees it

    struct chunk *open; // being filled; NULL only after the final one
    struct record **tail;
    size_t bytes;
    bool sent_any, is_first; // of all chunks, and of the source's
    double sent_at;
};

void chunk_free(struct chunk *chunk) {
    if (chunk)
        records_free(chunk->records);
    free(chunk);
}

// Sends the open chunk off, and opens another for the same source. After a failure it is still open.
static enum status send(struct intake *intake, struct error *error) {
    struct chunk *chunk = intake->open, *next = chunk->final ? NULL : calloc(1, sizeof *next);
    if (!next && !chunk->final)
        return FAIL_NO_MEMORY(error);
    if (next)
        memcpy(next->source, chunk->source, sizeof next->source);
    chunk->fraction = chunk->final && chunk->last ? 1 : intake->reading.fraction;
    chunk->ignored_lines = intake->is_first && !intake->shard.count ? intake->reading.ignored_lines : 0;
    if (!queue_push(intake->chunks, chunk)) {
        free(next);
        return FAIL(error, STATUS_STOPPED, "stopped");
    }
    intake->open = next;
    intake->tail = next ? &next->records : NULL;
    intake->bytes = 0;
    intake->sent_any = true;
    intake->is_first = false;
    intake->sent_at = system_seconds();
    return STATUS_OK;
}

static enum status take(void *context, struct record *record, struct error *error) {
    struct intake *intake = context;
    *intake->tail = record;
    intake->tail = &record->next;
    intake->bytes += record_bytes(record);
    const bool overdue =
        intake->reading.is_slow && system_seconds() - intake->sent_at > 1; // a slow pipe's records should not wait
    return overdue || intake->bytes >= (intake->sent_any ? CHUNK_BYTES : FIRST_CHUNK_BYTES) ? send(intake, error)
                                                                                            : STATUS_OK;
}

static enum status take_own_share(void *context, struct allotment *allotments, size_t count, struct error *error) {
    struct intake *intake = context;
    for (size_t i = 0; i < count; i++) {
        struct record *record = allotments[i].record;
        if (allotments[i].shard == intake->shard.index) {
            allotments[i].record = NULL;
            TRY(take(intake, record, error));
        }
    }
    return STATUS_OK;
}

static enum status take_planned(void *context, struct record *draft, double offset, struct error *error) {
    struct intake *intake = context;
    intake->reading.fraction = offset / intake->reading.total_bytes;
    if (draft->usable)
        reading_measure(&intake->reading, draft);
    struct record *record = record_copy(draft);
    return record ? take(intake, record, error) : FAIL_NO_MEMORY(error);
}

// These two leave the last chunk open.

static enum status read_shard(struct intake *intake, struct error *error) {
    memcpy(intake->open->source, SHARD_SOURCE, sizeof SHARD_SOURCE);
    intake->split = (struct split){.shards = intake->shard.count, .deliver = take_own_share, .context = intake};
    TRY(intake->shard.planned ? piece_read(intake->reading.options.paths[0], reading_rules(&intake->reading).text,
                                           &intake->split.manifest, take_planned, intake, error)
                              : split_run(&intake->split, &intake->reading, error));
    intake->open->manifest = &intake->split.manifest;
    return STATUS_OK;
}

static enum status read_inputs(struct intake *intake, struct error *error) {
    intake->reading.take = take;
    intake->reading.context = intake;
    for (int i = 0;; i++) {
        reading_source(&intake->reading.options, i, intake->open->source);
        intake->is_first = true;
        TRY(reading_run(&intake->reading, i, error));
        if (i == intake->reading.options.count - 1)
            return STATUS_OK;
        intake->open->last = true;
        TRY(send(intake, error));
    }
}

static void release_chunk(void *chunk) {
    chunk_free(chunk);
}

static void release(struct intake *intake) {
    if (atomic_fetch_sub(&intake->users, 1) > 1)
        return;
    queue_destroy(intake->chunks, release_chunk);
    chunk_free(intake->open);
    manifest_free(&intake->split.manifest);
    free(intake);
}

static void *read_all(void *context) {
    struct intake *intake = context;
    struct error error;
    const enum status status = (intake->shard.count ? read_shard : read_inputs)(intake, &error);
    if (status != STATUS_OK)
        intake->open->failure = error;
    intake->open->last = status == STATUS_OK;
    intake->open->final = true;
    (void)send(intake, &error); // it fails only if nobody is listening
    release(intake);
    return NULL;
}

enum status intake_start(const struct input_options *options, const struct recipe *recipe, struct shard_choice shard,
                         struct intake **started, struct error *error) {
    struct reading reading;
    TRY(reading_prepare(options, recipe, &reading, error));
    struct intake *intake = malloc(sizeof *intake);
    if (!intake)
        return FAIL_NO_MEMORY(error);
    *intake = (struct intake){.reading = reading,
                              .shard = shard,
                              .chunks = queue_create(QUEUED_CHUNKS),
                              .users = 2,
                              .open = calloc(1, sizeof(struct chunk))};
    intake->tail = intake->open ? &intake->open->records : NULL;
    pthread_t thread;
    if (!intake->chunks || !intake->open || pthread_create(&thread, NULL, read_all, intake) != 0) {
        intake->users = 1;
        release(intake);
        return FAIL_NO_MEMORY(error);
    }
    (void)pthread_detach(thread); // cannot fail for a new thread
    *started = intake;
    return STATUS_OK;
}

struct chunk *intake_next(struct intake *intake, double seconds) {
    return queue_pop(intake->chunks, seconds);
}

void intake_close(struct intake *intake) {
    if (!intake)
        return;
    queue_close(intake->chunks);
    release(intake);
}
