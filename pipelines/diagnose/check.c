// Runs the intake into a tally.
#include "pipelines/diagnose/check.h"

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
        if (chunk->records)
            tally_announce_ignored(chunk->records, chunk->ignored_lines, observer);
        for (const struct record *record = chunk->records; record; record = record->next)
            tally_announce(tally, record, observer);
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
    struct intake *intake;
    TRY(recipe_make(request, NULL, NULL, observer, &report->recipe, error));
    TRY(intake_start(inputs, &report->recipe, (struct shard_choice){0}, &intake, error));
    report->tally = (struct tally){.recipe = &report->recipe};
    const enum status status = drain(intake, &report->tally, observer, error);
    intake_close(intake);
    observer->progress(NULL);
    tally_sum_up(&report->tally, observer);
    report->threads = threads ? threads : cpu_default_threads();
    report->estimate = estimate_run(&report->tally, 1, report->threads);
    return status;
}
