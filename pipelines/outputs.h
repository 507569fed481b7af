// Which vectors a run stores, and the settings that a database holds to.
#ifndef FATSEQ_PIPELINES_OUTPUTS_H
#define FATSEQ_PIPELINES_OUTPUTS_H

#include "io/store.h"
#include "model/model.h"

extern const char *const POOLING_NAMES[POOL_COUNT];
extern const char *const PRECISION_NAMES[PRECISION_COUNT];

// As the user gave them. NULL or false leaves the choice to the database, and then to the default.
struct output_request {
    const char *model, *precision, *layers, *pooling;
    bool per_residue;
};

struct outputs {
    int layer_count, layers[MOST_LAYERS + 1]; // in rising order
    int pooling_count;
    enum pooling poolings[POOL_COUNT];
    bool per_residue;
    enum precision precision;
};

static inline int outputs_depth(const struct outputs *outputs) {
    return outputs->layers[outputs->layer_count - 1];
}

// FATSEQ_MODEL, or the default.
const char *usual_model(void);

// Fills what the request leaves open from a database's settings, if any, the environment and the defaults.
void request_complete(struct output_request *request, const struct settings *stored);

enum status precision_parse(const char *name, enum precision *precision, struct error *error);

// The request must be complete.
enum status outputs_parse(const struct output_request *request, const struct model_description *model,
                          struct outputs *outputs, struct error *error);

// Starts the settings afresh. `sha256` may be NULL while it is not known.
void settings_of_model(const struct model_source *source, const struct model_description *model, const char *sha256,
                       struct settings *settings);

void settings_add_outputs(const struct outputs *outputs, struct settings *settings);

// Refuses to mix two kinds of vector in the database at `path`, and names the difference.
enum status settings_agree(const struct settings *stored, const struct settings *wanted, const char *path,
                           struct error *error);

#endif
