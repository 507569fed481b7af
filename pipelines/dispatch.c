// Only this thread touches the database. Reading and computing go on in others meanwhile.
#include "pipelines/dispatch.h"

#include <stdlib.h>

#include "io/sequence_reader.h"

#define COMMIT_SECONDS 2.0
#define PATIENCE_SECONDS 0.1 // between looks at the clock and the signals
enum { MOST_WARNINGS = 10, MOST_SEQUENCES = 16384 };

struct loop {
    struct dispatch *d;
    struct batch *open; // being filled
    bool reading, in_input;
    char path[PATH_MAX];

    struct error ending; // why the run is ending early, unless STATUS_OK
    enum run_outcome outcome;

    double started, committed;
    double work_asked, work_done, fraction_read, work_by_then;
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
        crew_cancel(loop->d->crew);
}

// Records in

static void flush(struct loop *loop) {
    if (loop->open)
        crew_submit(loop->d->crew, loop->open);
    loop->open = NULL;
}

// A long sequence fills a device by itself, and alone its time is measured and not shared out.
static enum status enqueue(struct loop *loop, struct record *record, struct error *error) {
    struct dispatch *d = loop->d;
    const int64_t tokens = tokenizer_count(d->tally.model->family->tokenizer, record->length);
    const bool alone = tokens >= 16384 || tokens >= d->batch_tokens;
    if (!alone && loop->open && (loop->open->tokens + tokens > d->batch_tokens || loop->open->count == MOST_SEQUENCES))
        flush(loop);
    loop->work_asked += description_work(d->tally.model, d->tally.depth, record->length);
    struct batch *batch = alone || !loop->open ? batch_create(d->outputs, d->tally.model) : loop->open;
    if (!batch || !batch_add(batch, record)) {
        if (batch != loop->open)
            batch_free(batch);
        free(record);
        return FAIL_NO_MEMORY(error);
    }
    if (alone)
        crew_submit(d->crew, batch);
    else
        loop->open = batch;
    return STATUS_OK;
}

static enum status take_record(struct loop *loop, struct error *error) {
    struct dispatch *d = loop->d;
    struct chunk *chunk = d->chunk;
    struct record *record = chunk->records;
    if (!loop->in_input) {
        if (chunk->is_pipe || !realpath(chunk->path, loop->path))
            TRY(path_format(loop->path, error, "-"));
        store_begin_input(d->store, loop->path);
        loop->in_input = true;
    }
    const struct new_record entry = {record->line,        record->length, record->id,
                                     record->description, record->note,   record->letters ? record->hash : NULL,
                                     record->fingerprint};
    TRY(store_add_record(d->store, &entry, &record->sequence, error));
    tally_announce(&d->tally, chunk, record, d->observer);
    chunk->ignored_lines = 0; // told once
    chunk->records = record->next;
    if (record->sequence)
        return enqueue(loop, record, error);
    free(record);
    return STATUS_OK;
}

static enum status finish_chunk(struct loop *loop, struct error *error) {
    struct dispatch *d = loop->d;
    struct chunk *chunk = d->chunk;
    if (chunk->last) {
        bool known;
        TRY(store_end_input(d->store, &known, error));
        loop->in_input = false;
        if (known)
            d->observer->note("%s: the database already has these records", input_name(chunk->path));
    }
    if (chunk->failure.status != STATUS_OK)
        end_early(loop, &chunk->failure);
    loop->reading &= !chunk->final;
    loop->fraction_read = chunk->fraction;
    loop->work_by_then = d->tally.work;
    chunk_free(chunk);
    d->chunk = NULL;
    return STATUS_OK;
}

static enum status feed(struct loop *loop, struct error *error) {
    struct dispatch *d = loop->d;
    if (!d->chunk)
        d->chunk = intake_next(d->intake, PATIENCE_SECONDS);
    if (!d->chunk) {
        if (crew_is_idle(d->crew))
            flush(loop); // the input has stalled
        return STATUS_OK;
    }
    while (d->chunk->records && !crew_is_full(d->crew))
        TRY(take_record(loop, error));
    return d->chunk->records ? STATUS_OK : finish_chunk(loop, error);
}

// Results out

static enum status save(struct loop *loop, const struct batch *batch, struct error *error) {
    struct dispatch *d = loop->d;
    if (batch->failure.status != STATUS_OK) {
        end_early(loop, &batch->failure);
        return STATUS_OK;
    }
    for (int i = 0; i < batch->count; i++) {
        const struct batch_item *item = &batch->items[i];
        TRY(batch_store(batch, i, d->store, error));
        loop->work_done += description_work(d->tally.model, d->tally.depth, item->record->length);
        if (!item->outcome.failed) {
            d->embedded++;
            d->embedded_residues += item->record->length;
            d->model_seconds += item->outcome.seconds;
        } else if (++d->failures <= MOST_WARNINGS) {
            d->observer->note("failed \"%.100s\" (line %lld, %s): %s", item->record->id, (long long)item->record->line,
                              as_things(item->record->length, "residue").text, item->outcome.note);
        }
    }
    return STATUS_OK;
}

static void show_progress(const struct loop *loop) {
    const struct dispatch *d = loop->d;
    const double elapsed = system_seconds() - loop->started;
    const double all = !loop->reading            ? d->tally.work
                       : loop->fraction_read > 0 ? loop->work_by_then / loop->fraction_read
                                                 : 0;
    const double left = (all > d->tally.work ? all - d->tally.work : 0) + loop->work_asked - loop->work_done;
    const struct phrase detail = phrase_format("%s embedded, %s residues/s", as_count(d->embedded).text,
                                               as_count((int64_t)((double)d->embedded_residues / elapsed)).text);
    d->observer->progress(&(struct progress){detail.text, all > 0 ? 1 - left / all : -1,
                                             loop->work_done > 0 ? left * elapsed / loop->work_done : -1});
}

static enum status turn(struct loop *loop, struct error *error) {
    struct dispatch *d = loop->d;
    if (d->observer->stop_requested())
        end_early(loop, &(struct error){STATUS_STOPPED, "stopped"});
    const bool hungry = loop->reading && !crew_is_full(d->crew);
    if (hungry) {
        const enum status status = feed(loop, error);
        if (status != STATUS_OK && status != STATUS_USAGE)
            return status;
        if (status == STATUS_USAGE)
            end_early(loop, error);
    }
    if (!loop->reading)
        flush(loop);

    struct batch *batch = crew_collect(d->crew, hungry || crew_is_idle(d->crew) ? 0 : PATIENCE_SECONDS);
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

enum status dispatch_run(struct dispatch *dispatch, struct error *error) {
    struct loop loop = {.d = dispatch, .reading = true, .started = system_seconds(), .committed = system_seconds()};
    enum status status = STATUS_OK;
    while (status == STATUS_OK && (loop.reading || !crew_is_idle(dispatch->crew)))
        status = turn(&loop, error);
    batch_free(loop.open);
    dispatch->observer->progress(NULL);
    TRY(status);
    TRY(store_end_run(dispatch->store, loop.outcome, &dispatch->totals, error));
    dispatch->ended = true;
    *error = loop.ending;
    return error->status;
}
