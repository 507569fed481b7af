// Only this thread touches the database. Reading and computing go on in others meanwhile.
#include "pipelines/embed/loop.h"

#include <stdlib.h>

#include "io/sequence/reader.h"

#define COMMIT_SECONDS 2.0
#define PATIENCE_SECONDS 0.1 // between looks at the clock and the signals
enum { MOST_WARNINGS = 10 };

struct loop {
    struct embedding *d;
    bool reading, in_input;
    char source[PATH_MAX];
    const char *path; // of the last record

    struct error ending; // why the run is ending early, unless STATUS_OK
    enum run_outcome outcome;

    double started, committed;
    double work_asked, fraction_read, work_read;
    int64_t letters_asked;
};

// Bad input stops the reading, and what was read is still computed. Anything else stops the computing too.
static void end_early(struct loop *loop, const struct error *cause) {
    const enum run_outcome outcome = cause->status == STATUS_BAD_INPUT ? RUN_BAD_INPUT
                                     : cause->status == STATUS_USAGE   ? RUN_REFUSED
                                     : cause->status == STATUS_STOPPED ? RUN_STOPPED
                                                                       : RUN_FAILED;
    if (outcome > loop->outcome) {
        loop->outcome = outcome;
        loop->ending = *cause;
    }
    loop->reading = false;
    if (outcome >= RUN_STOPPED)
        engine_cancel(loop->d->engine);
}

// Records in

// The chunk's records show how much work the part of the input that has been read holds.
static void open_chunk(struct loop *loop) {
    struct embedding *d = loop->d;
    const struct chunk *chunk = d->chunk;
    if (!loop->in_input) {
        memcpy(loop->source, chunk->source, sizeof loop->source);
        store_begin_input(d->store, loop->source);
        loop->in_input = true;
    }
    loop->fraction_read = chunk->fraction;
    for (const struct record *record = chunk->records; record; record = record->next)
        loop->work_read += record->work;
    if (chunk->records)
        summary_announce_ignored(chunk->records, chunk->ignored_lines, d->observer);
}

static enum status take_record(struct loop *loop, struct error *error) {
    struct embedding *d = loop->d;
    struct record *record = d->chunk->records;
    TRY(store_add_record(d->store, record, &record->sequence, error));
    bool copied = false;
    if (record->sequence && d->reusable && record->tokens <= d->reusable_tokens)
        TRY(store_reuse_result(d->store, d->reusable, record, &copied, error));
    summary_announce(&d->summary, record, d->observer);
    d->chunk->records = record->next;
    loop->path = record->path;
    if (record->sequence && !copied) {
        loop->work_asked += record->work;
        loop->letters_asked += record->length;
        return engine_add(d->engine, record, NULL, 0, error);
    }
    free(record);
    return STATUS_OK;
}

static enum status finish_chunk(struct loop *loop, struct error *error) {
    struct embedding *d = loop->d;
    struct chunk *chunk = d->chunk;
    if (chunk->last) {
        bool known;
        TRY(store_end_input(d->store, &known, error));
        loop->in_input = false;
        if (chunk->manifest)
            TRY(store_put_manifest(d->store, chunk->manifest, error));
        else if (known)
            d->observer->note("%s: the database already has these records", input_name(loop->path));
    }
    if (chunk->failure.status != STATUS_OK)
        end_early(loop, &chunk->failure);
    loop->reading &= !chunk->final;
    chunk_free(chunk);
    d->chunk = NULL;
    return STATUS_OK;
}

static enum status feed(struct loop *loop, struct error *error) {
    struct embedding *d = loop->d;
    if (!d->chunk) {
        d->chunk = record_stream_next(d->stream, PATIENCE_SECONDS);
        if (!d->chunk && engine_is_idle(d->engine))
            engine_flush(d->engine); // the input has stalled
        if (!d->chunk)
            return STATUS_OK;
        open_chunk(loop);
    }
    while (d->chunk->records && !engine_is_full(d->engine))
        TRY(take_record(loop, error));
    return d->chunk->records ? STATUS_OK : finish_chunk(loop, error);
}

// Results out

static enum status save(struct loop *loop, const struct batch *batch, struct error *error) {
    struct embedding *d = loop->d;
    if (batch->failure.status != STATUS_OK) {
        end_early(loop, &batch->failure);
        return STATUS_OK;
    }
    for (int i = 0; i < batch->count; i++) {
        const struct batch_item *item = &batch->items[i];
        TRY(batch_store(batch, i, d->store, error));
        if (!item->outcome.failed) {
            d->embedded++;
            d->embedded_residues += item->record->length;
            d->model_seconds += item->outcome.seconds;
        } else if (++d->failures <= MOST_WARNINGS) {
            d->observer->note("failed \"%.100s\" (line %lld, %s): %s", item->record->id, (long long)item->record->line,
                              as_things(item->record->length, summary_unit(&d->summary)).text, item->outcome.note);
        }
    }
    return STATUS_OK;
}

static void show_progress(const struct loop *loop) {
    const struct embedding *d = loop->d;
    const double elapsed = system_seconds() - loop->started, work_done = engine_work(d->engine);
    const double letters_done = work_done > 0 ? (double)loop->letters_asked * work_done / loop->work_asked : 0;
    const double all = !loop->reading            ? d->summary.work
                       : loop->fraction_read > 0 ? loop->work_read / loop->fraction_read
                                                 : 0;
    const double left = (all > d->summary.work ? all - d->summary.work : 0) + loop->work_asked - work_done;
    const struct phrase detail =
        phrase_format("%s embedded, %s %ss/s", as_count(d->embedded).text,
                      as_count((int64_t)(letters_done / elapsed)).text, summary_unit(&d->summary));
    d->observer->progress(&(struct progress){detail.text, all > 0 ? 1 - left / all : -1,
                                             work_done > 0 ? left * elapsed / work_done : -1});
}

static enum status turn(struct loop *loop, struct error *error) {
    struct embedding *d = loop->d;
    if (d->observer->stop_requested())
        end_early(loop, &(struct error){STATUS_STOPPED, "stopped"});
    const bool hungry = loop->reading && !engine_is_full(d->engine);
    if (hungry) {
        const enum status status = feed(loop, error);
        if (status != STATUS_OK && status != STATUS_USAGE)
            return status;
        if (status == STATUS_USAGE)
            end_early(loop, error);
    }
    if (!loop->reading)
        engine_flush(d->engine);

    struct batch *batch = engine_collect(d->engine, hungry || engine_is_idle(d->engine) ? 0 : PATIENCE_SECONDS);
    const enum status saved = batch ? save(loop, batch, error) : STATUS_OK;
    batch_free(batch);
    TRY(saved);
    if (system_seconds() - loop->committed >= COMMIT_SECONDS) {
        TRY(store_commit(d->store, error));
        loop->committed = system_seconds();
    }
    show_progress(loop);
    return STATUS_OK;
}

enum status embedding_run(struct embedding *embedding, struct error *error) {
    struct loop loop = {.d = embedding, .reading = true, .started = system_seconds(), .committed = system_seconds()};
    enum status status = STATUS_OK;
    open_chunk(&loop);
    while (status == STATUS_OK && (loop.reading || !engine_is_idle(embedding->engine)))
        status = turn(&loop, error);
    embedding->observer->progress(NULL);
    TRY(status);
    TRY(store_end_run(embedding->store, loop.outcome, &embedding->totals, error));
    embedding->ended = true;
    *error = loop.ending;
    return error->status;
}
