// Sets a run up, with the cheap checks first: nothing is downloaded or written for a command that is going to be
// refused.
#include "pipelines/embed.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernels/cpu/cpu.h"
#include "pipelines/dispatch.h"
#include "pipelines/estimate.h"

#define LONG_RUN_SECONDS 3600
#define LARGEST_RESULT (256 << 20) // bytes of per-residue rows in a batch
#define LARGEST_POOLED_RESULT (64 << 20)

struct run {
    const struct embed_options *options;
    const struct observer *observer;
    struct settings stored, settings;
    struct model_source source;
    struct model_description description;
    struct outputs outputs;
    struct device_list devices;
    struct model *model;
    struct dispatch dispatch;
};

static enum status open_store(struct run *run, enum store_mode mode, struct error *error) {
    TRY(store_open(run->options->database, mode, &run->dispatch.store, error));
    return run->dispatch.store ? store_read_settings(run->dispatch.store, &run->stored, error) : STATUS_OK;
}

static enum status check_settings(struct run *run, const char *sha256, struct error *error) {
    settings_of_model(&run->source, &run->description, sha256, &run->settings);
    settings_add_outputs(&run->outputs, &run->settings);
    return settings_agree(&run->stored, &run->settings, run->options->database, error);
}

static enum status choose_model(struct run *run, struct error *error) {
    struct output_request request = run->options->request;
    TRY(open_store(run, STORE_CONTINUE, error));
    request_complete(&request, &run->stored);
    TRY(source_find(request.model, &run->source, error));
    TRY(source_describe(&run->source, run->observer, &run->description, error));

    // The layers that a database names may not exist in another model, so that difference has to be found first.
    settings_of_model(&run->source, &run->description, run->source.entry ? run->source.entry->sha256 : NULL,
                      &run->settings);
    TRY(settings_agree(&run->stored, &run->settings, run->options->database, error));
    return outputs_parse(&request, &run->description, &run->outputs, error);
}

static enum status await_first_chunk(struct run *run, struct error *error) {
    struct dispatch *d = &run->dispatch;
    while (!(d->chunk = intake_next(d->intake, 0.1))) {
        if (run->observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
    }
    if (d->chunk->records)
        return STATUS_OK;
    *error = d->chunk->failure;
    return error->status;
}

static enum status choose_devices(struct run *run, struct error *error) {
    TRY(devices_choose(run->options->device, &run->devices, error));
    TRY(await_first_chunk(run, error));
    const bool fp8 = run->outputs.precision == PRECISION_FP8, on_cpu = run->devices.devices[0] == DEVICE_CPU;
    if (on_cpu)
        run->outputs.precision = PRECISION_FP32;
    TRY(check_settings(run, NULL, error));
    if (*run->devices.cpu_reason)
        run->observer->note("running on the CPU: %s", run->devices.cpu_reason);
    if (fp8 && on_cpu)
        run->observer->note("the CPU computes in fp32, so --precision fp8 has no effect");
    else if (fp8 && run->source.entry)
        run->observer->note(
            "fp8 is approximate: with %s, per-residue vectors are off by up to about %d%%, where mixed stays "
            "under 1%%; use it only where that does not matter",
            run->source.name, run->source.entry->fp8_error_percent);
    else if (fp8)
        run->observer->note("fp8 is approximate, and its error has not been measured for this model");
    return STATUS_OK;
}

// Judges the whole input by its first chunk.
static void warn_of_size(const struct run *run) {
    const struct chunk *chunk = run->dispatch.chunk;
    struct tally sample = run->dispatch.tally;
    for (const struct record *record = chunk->records; record; record = record->next)
        tally_add(&sample, record);
    const int threads = run->options->threads ? run->options->threads : cpu_default_threads();
    const struct estimate estimate =
        estimate_run(&sample, chunk->fraction > 0 ? chunk->fraction : 1, &run->outputs, threads);

    const bool on_cpu = run->devices.devices[0] == DEVICE_CPU;
    const double seconds = on_cpu ? estimate.cpu_seconds : estimate.gpu_seconds / run->devices.count;
    const double speedup = description_parameters(&run->description) / description_parameters(&CATALOG->description);
    if (seconds > LONG_RUN_SECONDS && !run->stored.count)
        run->observer->note(
            "this will take roughly %s with %s%s", as_duration(seconds).text, run->source.name,
            speedup > 2 ? phrase_format("; --model %s is up to %.0f times faster", CATALOG->name, speedup).text : "");

    struct stat about;
    const double written = stat(run->options->database, &about) == 0 ? (double)about.st_size : 0;
    const double room = free_disk(run->options->database);
    if (room >= 0 && estimate.disk - written > room)
        run->observer->note("warning: %s will need about %s, and its disk has %s free%s", run->options->database,
                            as_bytes(estimate.disk).text, as_bytes(room).text,
                            run->outputs.per_residue ? "; most of that is for --per-residue" : "");
}

// The workers start their devices while this thread reads the weights in and hashes them.
static enum status load_model(struct run *run, struct crew_description *crew, struct error *error) {
    struct digest digest;
    TRY(model_open(&run->source, run->observer, &run->model, error));
    if (run->model->description.layers != run->description.layers ||
        run->model->description.width != run->description.width)
        return FAIL(error, STATUS_BAD_INPUT, "the config.json beside %s is not that of %s", run->model->weights_path,
                    run->source.name);
    run->description = run->model->description;
    TRY(crew_start(run->model, &run->outputs, &run->devices, run->options->threads, run->observer, &run->dispatch.crew,
                   error));
    safetensors_prefetch(run->model->file);
    TRY(model_verify(run->model, &digest, error));
    TRY(crew_await(run->dispatch.crew, crew, error));
    if (!run->dispatch.store)
        TRY(open_store(run, STORE_CREATE, error));
    return check_settings(run, digest.hex, error);
}

static int32_t choose_batch_tokens(const struct run *run, int32_t suited) {
    const int64_t row = (int64_t)sizeof(float) * run->description.width * run->outputs.layer_count;
    const int64_t room = run->outputs.per_residue ? LARGEST_RESULT / row
                                                  : 32 * (LARGEST_POOLED_RESULT / (row * run->outputs.pooling_count));
    return run->options->batch_tokens ? run->options->batch_tokens : room < suited ? (int32_t)room : suited;
}

static void summarize(struct run *run, struct embed_summary *summary) {
    const struct dispatch *d = &run->dispatch;
    tally_sum_up(&d->tally, run->observer);
    if (d->totals.repeated_ids)
        run->observer->note("%s in the database repeat an earlier id; all are kept, and the ordinal tells them apart",
                            as_things(d->totals.repeated_ids, "record").text);
    summary->valid = true;
    summary->read = d->tally.read;
    summary->embedded = d->embedded;
    summary->skipped = d->tally.skipped;
    summary->failed = d->totals.failed;
    summary->pending = d->totals.pending;
    summary->reused = summary->read - summary->embedded - summary->skipped - summary->failed - summary->pending;
    summary->residues = d->embedded_residues;
    summary->model_seconds = d->model_seconds;
    summary->usage = crew_usage(d->crew);
    memcpy(summary->model, run->source.name, sizeof summary->model);
}

static enum status perform(struct run *run, struct embed_summary *summary, struct error *error) {
    struct dispatch *d = &run->dispatch;
    TRY(devices_check_request(run->options->device, error));
    TRY(choose_model(run, error));
    TRY(intake_start(&run->options->inputs, run->description.family->tokenizer, &d->intake, error));
    d->observer = run->observer;
    d->outputs = &run->outputs;
    d->tally = (struct tally){.model = &run->description, .depth = outputs_depth(&run->outputs)};
    TRY(choose_devices(run, error));
    warn_of_size(run);
    TRY(load_model(run, &summary->crew, error));

    d->batch_tokens = choose_batch_tokens(run, summary->crew.batch_tokens);
    const struct run_description about = {run->options->command, summary->crew.devices,
                                          PRECISION_NAMES[summary->crew.precision], run->options->replace};
    TRY(store_begin_run(d->store, &run->settings, &about, error));
    const enum status status = dispatch_run(d, error);
    if (d->ended)
        summarize(run, summary);
    return status;
}

enum status embed(const struct embed_options *options, const struct observer *observer, struct embed_summary *summary,
                  struct error *error) {
    *summary = (struct embed_summary){0};
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return FAIL_NO_MEMORY(error);
    run->options = options;
    run->observer = observer;
    const enum status status = perform(run, summary, error);

    if (!store_close(run->dispatch.store))
        observer->note("another program has %s open, so it stays in WAL mode; run the same command again later to "
                       "make it one file",
                       options->database);
    crew_close(run->dispatch.crew);
    chunk_free(run->dispatch.chunk);
    intake_close(run->dispatch.intake);
    model_close(run->model);
    free(run);
    return status;
}
