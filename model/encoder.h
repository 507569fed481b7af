// A model loaded on a device, and its forward pass.
#ifndef FATSEQ_MODEL_ENCODER_H
#define FATSEQ_MODEL_ENCODER_H

#include "model/model.h"

// A layer to read out. Layer 0 is the scaled embedding, and only the model's last is normed.
struct tap {
    int layer;
    struct readout readout;
};

struct encoder;

// Loads the first `depth` layers. The model fills in the shapes of `config`, and must outlive the encoder.
enum status encoder_open(const struct model *model, struct backend_config config, int depth, struct encoder **opened,
                         struct error *error);

struct backend *encoder_backend(const struct encoder *encoder);

// `taps` are in rising order, and none is past the encoder's depth.
enum status encoder_forward(struct encoder *encoder, const struct packed_batch *batch, const struct tap *taps,
                            int tap_count, struct error *error);

void encoder_close(struct encoder *encoder);

#endif
