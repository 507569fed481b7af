// A model loaded on a device, and its forward pass.
#pragma once

#include "model/model.h"

// A layer to read out. Layer 0 is the embedding, and only the model's last is normed.
struct tap {
    int layer;
    struct readout readout;
};

struct encoder;

// Loads the first `depth` layers. The model fills in `config.layer`, and must outlive the encoder.
enum status encoder_open(const struct model *model, struct backend_config config, int depth, struct encoder **opened,
                         struct error *error);

struct backend *encoder_backend(const struct encoder *encoder);

// Writes the tokens that the tokenizer counts.
void encoder_tokenize(const struct encoder *encoder, const char *letters, int64_t length, bool reverse,
                      int32_t *tokens);

// Writes `tokens` between the special ones, and gives how many that makes. The two may overlap.
int32_t encoder_frame(const struct encoder *encoder, const int32_t *tokens, int32_t count, int32_t *out);

// Is told an equal share of `work` as each layer is done.
struct layer_progress {
    void (*advance)(void *context, double work);
    void *context;
    double work;
};

// `taps` are in rising order, and none is past the encoder's depth. `progress` may be NULL.
enum status encoder_forward(struct encoder *encoder, const struct packed_batch *batch, const struct tap *taps,
                            int tap_count, const struct layer_progress *progress, struct error *error);

void encoder_close(struct encoder *encoder);
