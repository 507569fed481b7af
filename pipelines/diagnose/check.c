// Adds the records up as they are read.
#include "pipelines/diagnose/check.h"

#include "kernels/cpu/cpu.h"

struct checker {
    const struct observer *observer;
    const struct input_summary *summary;
    double started, shown; // the second is a share of the inputs
};

static enum status show_progress(void *context, const struct record *record, double fraction, struct error *error) {
    struct checker *c = context;
    (void)record, (void)error;
    if (fraction != c->shown || c->summary->read % 1000 == 0)
        c->observer->progress(&(struct progress){as_things(c->summary->read, "record").text, c->shown = fraction,
                                                 (system_seconds() - c->started) * (1 / fraction - 1)});
    return STATUS_OK;
}

enum status check_inputs(const struct input_options *inputs, struct request request, int threads,
                         const struct observer *observer, struct check_report *report, struct error *error) {
    struct record_stream *stream;
    TRY(run_config_make(request, NULL, NULL, observer, &report->config, error));
    TRY(record_stream_start(inputs, &report->config, (struct shard_choice){0}, &stream, error));
    report->summary = (struct input_summary){.config = &report->config};
    struct checker checker = {observer, &report->summary, system_seconds(), 0};
    const enum status status = record_stream_drain(stream, &report->summary, observer, show_progress, &checker, error);
    record_stream_close(stream);
    observer->progress(NULL);
    summary_conclude(&report->summary, observer);
    report->threads = threads ? threads : cpu_default_threads();
    report->estimate = estimate_run(&report->summary, 1, report->threads);
    return status;
}
