// Sets a run up, with the cheap checks first: nothing is downloaded or written for a command that is going to be
// refused.
#include "pipelines/embed/embed.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/file/publish.h"
#include "kernels/cpu/cpu.h"
#include "pipelines/embed/loop.h"
#include "pipelines/input/estimate.h"

#define LONG_RUN_SECONDS 3600

struct run {
    const struct embed_options *options;
    const struct observer *observer;
    struct settings stored, reused, settings;
    struct loaded_model loaded;
    struct embedding embedding;
    struct codebook *codebook;
    bool has_begun; // to write
};

static enum status open_store(struct run *run, enum store_mode mode, struct error *error) {
    const struct embed_options *options = run->options;
    TRY(store_open(options->database, mode, run->observer, &run->embedding.store, error));
    if (!run->embedding.store)
        return STATUS_OK;
    TRY(settings_load(run->embedding.store, options->database, &run->stored, error));

    const char *had = settings_get(&run->stored, SETTINGS[SETTING_SHARD].key);
    const struct phrase wanted = phrase_format("%d/%d", options->shard.index, options->shard.count);
    if (run->stored.count && (had ? strcmp(had, wanted.text) != 0 : options->shard.count > 0))
        return FAIL(error, STATUS_USAGE, "%s is %s%s«other file»%s", options->database, had ? "shard " : "not a shard",
                    had ? had : "", had ? "«or that shard»" : "");
    return STATUS_OK;
}

// Settles the config from the request, and then from the database's own settings or those of the one that is reused.
static enum status make_config(struct run *run, struct error *error) {
    const struct embed_options *options = run->options;
    struct request request = options->request;
    if (options->reuse) {
        TRY(store_open(options->reuse, STORE_READ, run->observer, &run->embedding.reusable, error));
        TRY(settings_load(run->embedding.reusable, options->reuse, &run->reused, error));
        if (!run->reused.count)
            return FAIL(error, STATUS_BAD_INPUT, "%s is empty, so there is nothing to reuse", options->reuse);
    }
    const bool inherits = options->reuse && !run->stored.count;
    if (inherits && !request.settings[SETTING_CONTEXT])
        request.settings[SETTING_CONTEXT] = CONTEXT_NAMES[CONTEXT_AUTO];
    return run_config_make(request, inherits ? &run->reused : &run->stored,
                           inherits ? options->reuse : options->database, run->observer, &run->loaded.config, error);
}

static enum status check_settings(struct run *run, struct error *error) {
    const struct shard_choice shard = run->options->shard;
    loaded_model_settings(&run->loaded, &run->settings);
    if (shard.count)
        setting_put(&run->settings, SETTING_SHARD, phrase_format("%d/%d", shard.index, shard.count).text);
    TRY(settings_agree(&run->reused, &run->settings, OF_CONTEXT, run->options->reuse, error));
    return settings_agree(&run->stored, &run->settings, 0, run->options->database, error);
}

static enum status await_first_chunk(struct run *run, struct error *error) {
    struct embedding *d = &run->embedding;
    while (!(d->chunk = record_stream_next(d->stream, 0.1))) {
        if (run->observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
    }
    if (d->chunk->records)
        return STATUS_OK;
    *error = d->chunk->failure;
    return error->status;
}

// Judges the whole input by its first chunk.
static void warn_of_size(const struct run *run) {
    const struct chunk *chunk = run->embedding.chunk;
    const struct run_config *config = &run->loaded.config;
    const struct device_list *devices = &run->loaded.devices;
    struct input_summary sample = run->embedding.summary;
    for (const struct record *record = chunk->records; record; record = record->next)
        summary_add(&sample, record);
    const int threads = run->options->devices.threads ? run->options->devices.threads : cpu_default_threads();
    const bool dealt =
        run->options->shard.count && !run->options->shard.planned; // reading is then far ahead of the chunk
    const struct estimate estimate =
        estimate_run(&sample, chunk->fraction > 0 && !dealt ? chunk->fraction : 1, threads);

    const double seconds =
        devices->devices[0] == DEVICE_CPU ? estimate.cpu_seconds : estimate.gpu_seconds / devices->count;
    const struct catalog_entry *smallest = catalog_smallest(config->model.family->tokenizer->alphabet);
    const double speedup = description_parameters(&config->model) / description_parameters(&smallest->description);
    if (seconds > LONG_RUN_SECONDS && !run->stored.count && !run->options->reuse)
        run->observer->note(
            "this will take roughly %s with %s%s", as_duration(seconds).text, config->source.name,
            speedup > 2 ? phrase_format("; ‹model› %s is up to %.0f times faster", smallest->name, speedup).text : "");

    struct stat about;
    const double written = stat(run->options->database, &about) == 0 ? (double)about.st_size : 0;
    const double room = free_disk(run->options->database);
    if (room >= 0 && estimate.disk - written > room)
        run->observer->note("warning: %s will need about %s, and its disk has %s free%s", run->options->database,
                            as_bytes(estimate.disk).text, as_bytes(room).text,
                            config->request.settings[SETTING_PER_RESIDUE] ? "; most of that is for ‹per-residue›" : "");
}

// All that can refuse a run before its weights are needed.
static enum status prepare(struct run *run, struct error *error) {
    const struct embed_options *options = run->options;
    struct run_config *config = &run->loaded.config;
    TRY(devices_check_request(options->devices.device, error));
    TRY(open_store(run, STORE_CONTINUE, error));
    TRY(make_config(run, error));
    struct input_options inputs = options->inputs;
    inputs.database = run->stored.count ? options->database : options->reuse;
    TRY(record_stream_start(&inputs, config, options->shard, &run->embedding.stream, error));
    TRY(loaded_model_choose_devices(&run->loaded, error));
    TRY(await_first_chunk(run, error));
    TRY(check_settings(run, error));
    loaded_model_announce(&run->loaded);
    run->embedding.summary = (struct input_summary){.config = config};
    warn_of_size(run);
    for (const struct record *record = run->embedding.chunk->records; record; record = record->next)
        summary_warn_of_context(&run->embedding.summary, record, run->observer);
    return STATUS_OK;
}

static void summarize(struct run *run, struct embed_summary *summary) {
    const struct embedding *d = &run->embedding;
    summary_conclude(&d->summary, run->observer);
    if (d->totals.repeated_ids)
        run->observer->note("%s in the database repeat%s an earlier id; all are kept, and the ordinal tells them apart",
                            as_things(d->totals.repeated_ids, "record").text, d->totals.repeated_ids == 1 ? "s" : "");
    if (d->totals.dropped_inputs)
        run->observer->notice("dropped %s of %s that this command did not name (%s%s); their vectors are kept, so "
                              "adding them again computes nothing",
                              as_things(d->totals.dropped_records, "record").text,
                              as_things(d->totals.dropped_inputs, "input").text, d->totals.dropped_path,
                              d->totals.dropped_inputs > 1 ? ", ..." : "");
    summary->valid = true;
    summary->read = d->summary.read;
    summary->embedded = d->embedded;
    summary->skipped = d->summary.skipped;
    summary->failed = d->totals.failed;
    summary->pending = d->totals.pending;
    summary->reused = summary->read - summary->embedded - summary->skipped - summary->failed - summary->pending;
    summary->residues = d->embedded_residues;
    summary->model_seconds = d->model_seconds;
    summary->usage = engine_usage(d->engine);
    summary->engine = run->loaded.description;
    summary->unit = summary_unit(&d->summary);
    memcpy(summary->model, run->loaded.config.source.name, sizeof summary->model);
}

// Results can be reused only under their own codebook.
static enum status find_codebook(struct run *run, struct error *error) {
    struct embedding *d = &run->embedding;
    struct codebook *theirs = NULL;
    bool measured;
    if (d->store)
        TRY(codebook_load(d->store, &run->codebook, error));
    enum status status =
        d->reusable ? codebook_load(d->reusable, run->codebook ? &theirs : &run->codebook, error) : STATUS_OK;
    if (status == STATUS_OK && theirs && !codebooks_agree(run->codebook, theirs))
        status = FAIL(error, STATUS_USAGE, "%s has other axes than %s, so its codes cannot be reused",
                      run->options->reuse, run->options->database);
    free(theirs);
    if (status != STATUS_OK || run->codebook)
        return status;
    loaded_model_settings(&run->loaded, &run->settings);
    (void)settings_search_tuning(&run->settings, &measured);
    if (!measured)
        run->observer->note("search has not been measured with layer %d of %s%s, so its E-values are uncertain",
                            run->loaded.config.outputs.layers[0], run->loaded.config.source.name,
                            run->options->request.settings[SETTING_LAYERS] ? "" : ", which is 85% of the way up");
    return codebook_make(d->engine, run->loaded.config.model.width, run->observer, &run->codebook, error);
}

static enum status perform(struct run *run, struct embed_summary *summary, struct error *error) {
    struct embedding *d = &run->embedding;
    const struct loaded_model *loaded = &run->loaded;
    TRY(prepare(run, error));
    TRY(loaded_model_start(&run->loaded, &loaded->config.outputs, error));
    d->engine = loaded->engine;
    if (loaded->config.is_index)
        TRY(find_codebook(run, error));
    d->coder = (struct coder){run->codebook, .threads = run->options->devices.threads};
    if (!d->store)
        TRY(open_store(run, STORE_CREATE, error));
    TRY(check_settings(run, error));

    const struct run_description about = {run->options->command, loaded->description.devices,
                                          PRECISION_NAMES[loaded->description.precision],
                                          .replace = run->options->replace, .without_log = run->options->without_log};
    run->has_begun = true;
    TRY(store_begin_run(d->store, &run->settings, &about, error));
    if (run->codebook)
        TRY(codebook_save(run->codebook, d->store, error));
    if (run->options->reuse) {
        TRY(store_offer_results(d->store, d->reusable, error));
        d->reusable_tokens =
            settings_alike_up_to(&run->reused, &run->settings) / loaded->config.model.family->tokenizer->widest;
    }
    const enum status status = embedding_run(d, error);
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
    run->observer = run->loaded.observer = run->embedding.observer = observer;
    run->loaded.options = options->devices;
    enum status status = perform(run, summary, error);

    struct error last;
    if (run->has_begun && store_finish(run->embedding.store, &last) != STATUS_OK && status != STATUS_FAILED) {
        *error = last;
        status = last.status;
        summary->valid = false;
    }
    store_close(run->embedding.store);
    store_close(run->embedding.reusable);
    loaded_model_close(&run->loaded);
    chunk_free(run->embedding.chunk);
    record_stream_close(run->embedding.stream);
    coder_free(&run->embedding.coder);
    free(run->codebook);
    free(run);
    return status;
}
