// A model and its outputs, as flags, a database and the defaults settle them; and the settings that record them.
#ifndef FATSEQ_PIPELINES_SETUP_RUN_CONFIG_H
#define FATSEQ_PIPELINES_SETUP_RUN_CONFIG_H

#include "io/store/store.h"
#include "pipelines/engine/outputs.h"

struct run_config {
    struct model_source source;
    struct model_description model;
    struct outputs outputs;
};

// FATSEQ_MODEL, or the default.
const char *usual_model(void);

// Needs no weights. `stored` may be NULL; otherwise it fills what the request leaves open, and another model than its
// own is refused in the name of the database at `path`.
enum status run_config_make(struct output_request request, const struct settings *stored, const char *path,
                            const struct observer *observer, struct run_config *config, struct error *error);

// Opens the weights, and checks that they are what the catalog said.
enum status run_config_open_model(const struct run_config *config, const struct observer *observer,
                                  struct model **opened, struct error *error);

// `model` and `sha256` are NULL until the weights are open.
void run_config_settings(const struct run_config *config, const struct model *model, const char *sha256,
                         struct settings *settings);

// Refuses to mix two kinds of vector in the database at `path`, and names the difference.
enum status settings_agree(const struct settings *stored, const struct settings *wanted, bool any_context,
                           const char *path, struct error *error);

// The first key of `wanted` whose value is not in `stored`, or NULL. A model's name and a shard's number do not count,
// and with `any_context` neither does the rule for long sequences.
const char *settings_difference(const struct settings *stored, const struct settings *wanted, bool any_context);

#endif
