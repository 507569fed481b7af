// The start-up that embedding and scoring share.
#include "pipelines/setup/loaded_model.h"

enum status loaded_model_choose_devices(struct loaded_model *loaded, struct error *error) {
    TRY(devices_choose(loaded->options.device, &loaded->devices, error));
    if (loaded->devices.devices[0] == DEVICE_CPU) {
        loaded->config.outputs.precision = PRECISION_FP32;
        loaded->config.outputs.rounds_scores = false;
    }
    return STATUS_OK;
}

void loaded_model_announce(const struct loaded_model *loaded, enum precision asked) {
    const struct observer *observer = loaded->observer;
    const struct model_source *source = &loaded->config.source;
    const struct attention_rule *rule = &loaded->config.outputs.attention;
    if (*loaded->devices.cpu_reason)
        observer->note("running on the CPU: %s", loaded->devices.cpu_reason);
    if (rule->top_keys || rule->top_share > 0)
        observer->note("--top-keys is approximate: the results are not the model's own, and can be far from them");
    if (loaded->config.outputs.rounds_scores)
        observer->note("FATSEQ_SOFTMAX=flash-t is approximate: it rounds the attention scores");
    if (asked != PRECISION_FP8)
        return;
    if (loaded->devices.devices[0] == DEVICE_CPU)
        observer->note("the CPU computes in fp32, so --precision fp8 has no effect");
    else if (source->entry && source->entry->fp8_error_percent)
        observer->note(
            "fp8 is approximate: with %s, per-residue vectors are off by up to about %d%%, where mixed stays "
            "under 1%%; use it only where that does not matter",
            source->name, source->entry->fp8_error_percent);
    else
        observer->note("fp8 is approximate, and its error has not been measured for this model");
}

// The workers start their devices while this thread reads the weights in and hashes them.
enum status loaded_model_start(struct loaded_model *loaded, struct error *error) {
    TRY(run_config_open_model(&loaded->config, loaded->observer, &loaded->model, error));
    TRY(engine_start(loaded->model, &loaded->config, &loaded->devices, &loaded->options, loaded->observer,
                     &loaded->engine, error));
    if (!model_is_sharded(loaded->model))
        checkpoint_prefetch(loaded->model->checkpoint);
    TRY(model_verify(loaded->model, &loaded->digest, error));
    return model_vouch(loaded->model, engine_await(loaded->engine, &loaded->description, error), error);
}

void loaded_model_close(struct loaded_model *loaded) {
    engine_close(loaded->engine);
    model_close(loaded->model);
}
