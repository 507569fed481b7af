// The start-up that embedding and scoring share.
#include "pipelines/setup/loaded_model.h"

enum status launch_choose_devices(struct launch *launch, struct error *error) {
    TRY(devices_choose(launch->options.device, &launch->devices, error));
    if (launch->devices.devices[0] == DEVICE_CPU) {
        launch->recipe.outputs.precision = PRECISION_FP32;
        launch->recipe.outputs.rounds_scores = false;
    }
    return STATUS_OK;
}

void launch_announce(const struct launch *launch, enum precision asked) {
    const struct observer *observer = launch->observer;
    const struct model_source *source = &launch->recipe.source;
    const struct attention_rule *rule = &launch->recipe.outputs.attention;
    if (*launch->devices.cpu_reason)
        observer->note("running on the CPU: %s", launch->devices.cpu_reason);
    if (rule->top_keys || rule->top_share > 0)
        observer->note("--top-keys is approximate: the results are not the model's own, and can be far from them");
    if (launch->recipe.outputs.rounds_scores)
        observer->note("FATSEQ_SOFTMAX=flash-t is approximate: it rounds the attention scores");
    if (asked != PRECISION_FP8)
        return;
    if (launch->devices.devices[0] == DEVICE_CPU)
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
enum status launch_start(struct launch *launch, struct error *error) {
    TRY(recipe_open_model(&launch->recipe, launch->observer, &launch->model, error));
    TRY(crew_start(launch->model, &launch->recipe, &launch->devices, &launch->options, launch->observer, &launch->crew,
                   error));
    if (!model_is_sharded(launch->model))
        checkpoint_prefetch(launch->model->checkpoint);
    TRY(model_verify(launch->model, &launch->digest, error));
    return model_vouch(launch->model, crew_await(launch->crew, &launch->description, error), error);
}

void launch_close(struct launch *launch) {
    crew_close(launch->crew);
    model_close(launch->model);
}
