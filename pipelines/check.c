// Runs the intake into a tally.
#include "pipelines/check.h"

#include "base/text.h"
#include "kernels/cpu/cpu.h"

static enum status drain(struct intake *intake, struct tally *tally, const struct observer *observer,
                         struct error *error) {
    const double started = system_seconds();
    for (bool final = false; !final;) {
        if (observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
        struct chunk *chunk = intake_next(intake, 0.1);
        if (!chunk)
            continue;
        for (const struct record *record = chunk->records; record; record = record->next)
            tally_announce(tally, chunk, record, observer);
        const double left = (system_seconds() - started) * (1 / chunk->fraction - 1);
        observer->progress(&(struct progress){as_things(tally->read, "record").text, chunk->fraction, left});
        final = chunk->final;
        *error = chunk->failure;
        chunk_free(chunk);
    }
    return error->status;
}

enum status check_inputs(const struct input_options *inputs, struct output_request request, int threads,
                         const struct observer *observer, struct check_report *report, struct error *error) {
    static const struct settings none;
    struct outputs outputs;
    struct intake *intake;
    request_complete(&request, &none);
    TRY(source_find(request.model, &report->source, error));
    TRY(source_describe(&report->source, observer, &report->model, error));
    TRY(outputs_parse(&request, &report->model, &outputs, error));
    TRY(intake_start(inputs, report->model.family->tokenizer, &intake, error));

    report->tally = (struct tally){.model = &report->model, .depth = outputs_depth(&outputs)};
    const enum status status = drain(intake, &report->tally, observer, error);
    intake_close(intake);
    observer->progress(NULL);
    tally_sum_up(&report->tally, observer);
    report->threads = threads ? threads : cpu_default_threads();
    report->estimate = estimate_run(&report->tally, 1, &outputs, report->threads);
    return status;
}
