// fatseq check
#include "pipelines/diagnose/check.h"

#include <stdio.h>

#include "app/commands.h"
#include "app/console.h"
#include "base/text.h"
#include "io/text/json.h"

static json_t *report_json(const struct check_report *report) {
    const struct input_summary *t = &report->summary;
    const struct estimate *e = &report->estimate;
    // clang-format off
    return json_pack("{so sI sI sI sI sI sI sI sI s{si sf sf sI sI sI}}",
        "model", json_text(report->config.source.name), "read", (json_int_t)t->read, "skipped", (json_int_t)t->skipped,
        "residues", (json_int_t)t->residues, "longest", (json_int_t)t->longest,
        "beyond_trained_length", (json_int_t)t->beyond_trained_length, "gaps", (json_int_t)t->gaps,
        "final_stops", (json_int_t)t->final_stops, "replaced_letters", (json_int_t)t->replaced,
        "estimate", "threads", report->threads, "cpu_seconds", e->cpu_seconds, "gpu_seconds", e->gpu_seconds,
        "cpu_memory", (json_int_t)e->cpu_memory, "gpu_memory", (json_int_t)e->gpu_memory, "disk", (json_int_t)e->disk);
    // clang-format on
}

static void print_report(struct check_report *report) {
    const struct input_summary *t = &report->summary;
    const struct estimate *e = &report->estimate;
    printf("records   %s read = %s to embed + %s skipped\n", as_count(t->read).text,
           as_count(t->read - t->skipped).text, as_count(t->skipped).text);
    printf("%-10s%s; the longest sequence has %s\n", phrase_format("%ss", summary_unit(t)).text,
           as_count(t->residues).text, as_count(t->longest).text);
    printf("model     %s\n", make_printable(report->config.source.name));
    printf("time      roughly %s on %s, or %s on an H100\n", as_duration(e->cpu_seconds).text,
           as_things(report->threads, "core").text, as_duration(e->gpu_seconds).text);
    printf("memory    about %s on the CPU, or %s on a GPU\n", as_bytes(e->cpu_memory).text,
           as_bytes(e->gpu_memory).text);
    printf("disk      about %s\n", as_bytes(e->disk).text);
}

enum status command_check(const struct arguments *arguments, struct error *error) {
    const struct observer *observer;
    struct input_options inputs;
    struct check_report report;
    TRY(flags_inputs(arguments, 0, &inputs, error));
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    TRY(check_inputs(&inputs, flags_request(arguments), (int)arguments->numbers[FLAG_THREADS], observer, &report,
                     error));
    if (arguments->values[FLAG_JSON])
        TRY(print_json(report_json(&report), error));
    else
        print_report(&report);
    return flags_judge_skipped(arguments, report.summary.skipped, error);
}
