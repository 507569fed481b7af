// The start-up that embedding, scoring and searching share.
#include "pipelines/setup/loaded_model.h"

#include "kernels/cpu/cpu.h"

enum status loaded_model_choose_devices(struct loaded_model *loaded, struct error *error) {
    TRY(devices_choose(loaded->options.device, &loaded->devices, error));
    loaded->asked_for_fp8 = loaded->config.outputs.precision == PRECISION_FP8;
    if (loaded->devices.devices[0] == DEVICE_CPU) {
        if (loaded->asked_for_fp8)
            loaded->config.outputs.precision = PRECISION_MIXED;
        loaded->config.rounds_scores = false;
    }
    return STATUS_OK;
}

// Before weights are downloaded, the hash that they must have stands in.
void loaded_model_settings(const struct loaded_model *loaded, struct settings *settings) {
    const struct model_source *source = &loaded->config.source;
    const char *pinned = !loaded->model && source->entry && !source_has_weights(source) ? source->entry->sha256 : NULL;
    run_config_settings(&loaded->config, loaded->model, loaded->model ? loaded->digest.hex : pinned, settings);
}

void loaded_model_announce(const struct loaded_model *loaded) {
    const struct observer *observer = loaded->observer;
    const struct model_source *source = &loaded->config.source;
    const struct attention_rule *rule = &loaded->config.outputs.attention;
    if (*loaded->devices.cpu_reason)
        observer->note("running on the CPU: %s", loaded->devices.cpu_reason);
    if (rule->top_keys || rule->top_share > 0)
        observer->note("‹top-keys› is approximate: the results are not the model's own, and can be far from them");
    if (loaded->config.rounds_scores)
        observer->note("FATSEQ_SOFTMAX=flash-t is approximate: it rounds the attention scores");
    if (loaded->config.outputs.precision == PRECISION_INT8)
        observer->note(
            loaded->devices.devices[0] != DEVICE_CPU ||
                    cpu_precision(system_variable("FATSEQ_KERNELS"), PRECISION_INT8) == PRECISION_INT8
                ? "int8 is approximate: per-residue vectors are off by a few percent, where mixed stays under 1%%"
                : "this CPU runs mixed and fp32 but not int8, so it takes the faster of those and marks the results as "
                  "int8");
    if (!loaded->asked_for_fp8)
        return;
    if (loaded->devices.devices[0] == DEVICE_CPU)
        observer->note("‹precision› fp8 has no effect on the CPU, which runs mixed, fp32 and int8");
    else if (source->entry && source->entry->fp8_error_percent)
        observer->note(
            "fp8 is approximate: with %s, per-residue vectors are off by up to about %d%%, where mixed stays "
            "under 1%%; use it only where that does not matter",
            source->name, source->entry->fp8_error_percent);
    else
        observer->note("fp8 is approximate, and its error has not been measured for this model");
}

// The workers start their devices while this thread reads the weights in and hashes them.
enum status loaded_model_start(struct loaded_model *loaded, const struct outputs *outputs, struct error *error) {
    const struct interrupt interrupt =
        loaded->interrupt.requested ? loaded->interrupt : observer_interrupt(loaded->observer);
    const struct engine_options options = {loaded->devices,
                                           loaded->options.batch_tokens,
                                           {.threads = loaded->options.threads,
                                            .kernels = system_variable("FATSEQ_KERNELS"),
                                            .softmax = system_variable("FATSEQ_SOFTMAX"),
                                            .interrupt = interrupt}};
    TRY(run_config_open_model(&loaded->config, loaded->observer, &loaded->model, error));
    TRY(engine_start(loaded->model, outputs, &options, &loaded->engine, error));
    const bool is_rounded = loaded->devices.devices[0] == DEVICE_CPU &&
                            cpu_precision(options.backend.kernels, outputs->precision) != PRECISION_FP32;
    if (!model_loads_by_layer(loaded->model, is_rounded))
        checkpoint_prefetch(loaded->model->checkpoint);
    TRY(model_verify(loaded->model, &loaded->digest, error));
    return model_vouch(loaded->model, engine_await(loaded->engine, &loaded->description, error), error);
}

void loaded_model_close(struct loaded_model *loaded) {
    engine_close(loaded->engine);
    model_close(loaded->model);
}

static bool stop_requested(void *observer) {
    return ((const struct observer *)observer)->stop_requested();
}

struct interrupt observer_interrupt(const struct observer *observer) {
    return (struct interrupt){stop_requested, (void *)observer};
}

struct sequence record_sequence(const struct record *record, void *owner) {
    return (struct sequence){record->letters, record->length, record->tokens, record->strand == STRAND_REVERSE,
                             .owner = owner};
}
