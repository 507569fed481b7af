// Runs the stream into a summary.
#include "pipelines/diagnose/check.h"

#include "base/text.h"
#include "kernels/cpu/cpu.h"

static enum status drain(struct record_stream *stream, struct input_summary *summary, const struct observer *observer,
                         struct error *error) {
    const double started = system_seconds();
    for (bool final = false; !final;) {
        if (observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
        struct chunk *chunk = record_stream_next(stream, 0.1);
        if (!chunk)
            continue;
        if (chunk->records)
            summary_announce_ignored(chunk->records, chunk->ignored_lines, observer);
        for (const struct record *record = chunk->records; record; record = record->next)
            summary_announce(summary, record, observer);
        const double left = (system_seconds() - started) * (1 / chunk->fraction - 1);
        observer->progress(&(struct progress){as_things(summary->read, "record").text, chunk->fraction, left});
        final = chunk->final;
        *error = chunk->failure;
        chunk_free(chunk);
    }
    return error->status;
}

enum status check_inputs(const struct input_options *inputs, struct output_request request, int threads,
                         const struct observer *observer, struct check_report *report, struct error *error) {
    struct record_stream *stream;
    TRY(run_config_make(request, NULL, NULL, observer, &report->config, error));
    TRY(record_stream_start(inputs, &report->config, (struct shard_choice){0}, &stream, error));
    report->summary = (struct input_summary){.config = &report->config};
    const enum status status = drain(stream, &report->summary, observer, error);
    record_stream_close(stream);
    observer->progress(NULL);
    summary_conclude(&report->summary, observer);
    report->threads = threads ? threads : cpu_default_threads();
    report->estimate = estimate_run(&report->summary, 1, report->threads);
    return status;
}
