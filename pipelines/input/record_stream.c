// The reading thread.
#include "pipelines/input/record_stream.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/queue.h"
#include "io/sequence/piece.h"

// The first chunk is the sample that a run's size is judged by. The cleaner has read that far ahead anyway.
enum { CHUNK_BYTES = 1 << 18, FIRST_CHUNK_BYTES = 1 << 20, QUEUED_CHUNKS = 4 };

struct record_stream {
    struct reading reading;
    struct shard_choice shard;
    struct split split;
    struct queue *chunks;
    atomic_int users; // the last one frees it

    // Drained records go back to the reader's thread, since freeing them on another would contend with its malloc.
    _Atomic(struct record *) returned;
    struct record *spent;

    struct chunk *open; // being filled; NULL only after the final one
    struct record **tail;
    size_t bytes;
    bool sent_any;
    double sent_at;
};

void chunk_free(struct chunk *chunk) {
    if (chunk)
        records_free(chunk->records);
    free(chunk);
}

// Sends the open chunk off, and opens another for the same source. After a failure it is still open.
static enum status send(struct record_stream *stream, struct error *error) {
    struct chunk *chunk = stream->open, *next = chunk->final ? NULL : calloc(1, sizeof *next);
    if (!next && !chunk->final)
        return FAIL_NO_MEMORY(error);
    if (next)
        memcpy(next->source, chunk->source, sizeof next->source);
    chunk->fraction = chunk->final && chunk->last ? 1 : stream->reading.fraction;
    if (!queue_push(stream->chunks, chunk)) {
        free(next);
        return FAIL(error, STATUS_STOPPED, "stopped");
    }
    stream->open = next;
    stream->tail = next ? &next->records : NULL;
    stream->bytes = 0;
    stream->sent_any = true;
    stream->sent_at = system_seconds();
    return STATUS_OK;
}

static enum status take(void *context, struct record *record, struct error *error) {
    struct record_stream *stream = context;
    struct record *spent = stream->spent ? stream->spent : atomic_exchange(&stream->returned, NULL);
    stream->spent = spent ? spent->next : NULL;
    free(spent);
    *stream->tail = record;
    stream->tail = &record->next;
    stream->bytes += record_bytes(record);
    const bool overdue =
        stream->reading.is_slow && system_seconds() - stream->sent_at > 1; // a slow pipe's records should not wait
    return overdue || stream->bytes >= (stream->sent_any ? CHUNK_BYTES : FIRST_CHUNK_BYTES) ? send(stream, error)
                                                                                            : STATUS_OK;
}

static enum status take_own_share(void *context, struct assignment *assignments, size_t count, struct error *error) {
    struct record_stream *stream = context;
    for (size_t i = 0; i < count; i++) {
        struct record *record = assignments[i].record;
        if (assignments[i].shard == stream->shard.index) {
            assignments[i].record = NULL;
            TRY(take(stream, record, error));
        }
    }
    return STATUS_OK;
}

static enum status take_planned(void *context, struct record *draft, double offset, struct error *error) {
    struct record_stream *stream = context;
    stream->reading.fraction = offset / stream->reading.total_bytes;
    if (draft->usable)
        reading_measure(&stream->reading, draft);
    struct record *record = record_copy(draft);
    return record ? take(stream, record, error) : FAIL_NO_MEMORY(error);
}

// These two leave the last chunk open.

static enum status read_shard(struct record_stream *stream, struct error *error) {
    memcpy(stream->open->source, SHARD_SOURCE, sizeof SHARD_SOURCE);
    stream->split = (struct split){.shards = stream->shard.count, .deliver = take_own_share, .context = stream};
    TRY(stream->shard.planned ? piece_read(stream->reading.options.paths[0], reading_rules(&stream->reading).text,
                                           &stream->split.manifest, take_planned, stream, error)
                              : split_run(&stream->split, &stream->reading, error));
    stream->open->manifest = &stream->split.manifest;
    return STATUS_OK;
}

static enum status read_inputs(struct record_stream *stream, struct error *error) {
    stream->reading.take = take;
    stream->reading.context = stream;
    for (int i = 0;; i++) {
        reading_source(&stream->reading.options, i, stream->open->source);
        TRY(reading_run(&stream->reading, i, error));
        if (i == stream->reading.options.count - 1)
            return STATUS_OK;
        stream->open->last = true;
        TRY(send(stream, error));
    }
}

static void release_chunk(void *chunk) {
    chunk_free(chunk);
}

static void release(struct record_stream *stream) {
    if (atomic_fetch_sub(&stream->users, 1) > 1)
        return;
    queue_destroy(stream->chunks, release_chunk);
    chunk_free(stream->open);
    records_free(stream->returned);
    records_free(stream->spent);
    manifest_free(&stream->split.manifest);
    free(stream);
}

static void *read_all(void *context) {
    struct record_stream *stream = context;
    struct error error;
    const enum status status = (stream->shard.count ? read_shard : read_inputs)(stream, &error);
    if (status != STATUS_OK)
        stream->open->failure = error;
    stream->open->last = status == STATUS_OK;
    stream->open->final = true;
    (void)send(stream, &error); // it fails only if nobody is listening
    release(stream);
    return NULL;
}

enum status record_stream_start(const struct input_options *options, const struct run_config *config,
                                struct shard_choice shard, struct record_stream **started, struct error *error) {
    struct reading reading;
    TRY(reading_prepare(options, config, &reading, error));
    struct record_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return FAIL_NO_MEMORY(error);
    *stream = (struct record_stream){.reading = reading,
                                     .shard = shard,
                                     .chunks = queue_create(QUEUED_CHUNKS),
                                     .users = 2,
                                     .open = calloc(1, sizeof(struct chunk))};
    stream->tail = stream->open ? &stream->open->records : NULL;
    pthread_t thread;
    if (!stream->chunks || !stream->open || pthread_create(&thread, NULL, read_all, stream) != 0) {
        stream->users = 1;
        release(stream);
        return FAIL_NO_MEMORY(error);
    }
    (void)pthread_detach(thread); // cannot fail for a new thread
    *started = stream;
    return STATUS_OK;
}

struct chunk *record_stream_next(struct record_stream *stream, double seconds) {
    return queue_pop(stream->chunks, seconds);
}

enum status record_stream_drain(struct record_stream *stream, struct input_summary *summary,
                                const struct observer *observer,
                                enum status (*visit)(void *context, const struct record *record, double fraction,
                                                     struct error *error),
                                void *context, struct error *error) {
    enum status status = STATUS_OK;
    for (bool final = false; !final && status == STATUS_OK;) {
        if (observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
        struct chunk *chunk = record_stream_next(stream, 0.1);
        if (!chunk)
            continue;
        for (const struct record *record = chunk->records; status == STATUS_OK && record; record = record->next) {
            summary_announce(summary, record, observer);
            status = visit(context, record, chunk->fraction, error);
        }
        chunk->records = atomic_exchange(&stream->returned, chunk->records); // any that the reader has not taken
        if (status == STATUS_OK && (status = chunk->failure.status) != STATUS_OK)
            *error = chunk->failure;
        final = chunk->final;
        chunk_free(chunk);
    }
    return status;
}

void record_stream_close(struct record_stream *stream) {
    if (!stream)
        return;
    queue_close(stream->chunks);
    release(stream);
}
