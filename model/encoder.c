// The one forward pass.
#include "model/encoder.h"

#include <stdlib.h>

#include "kernels/devices.h"

struct layer {
    struct backend_norm *attention_norm, *feed_forward_norm;
    struct backend_linear *qkv, *attention_out, *up, *down;
};

struct encoder {
    const struct model_description *description;
    struct backend *backend;
    struct backend_table *embeddings;
    struct backend_norm *final_norm;
    struct layer layers[];
};

enum status encoder_forward(struct encoder *encoder, const struct packed_batch *batch, const struct tap *taps,
                            int tap_count, struct error *error) {
    struct backend *b = encoder->backend;
    b->begin(b, batch);
    b->embed(b, encoder->embeddings, encoder->description->embedding_scale);

    int done = 0;
    for (const struct tap *tap = taps; tap < taps + tap_count; tap++) {
        for (; done < tap->layer; done++) {
            const struct layer *layer = &encoder->layers[done];
            b->normalize(b, layer->attention_norm);
            b->project(b, layer->qkv);
            b->attend(b);
            b->project(b, layer->attention_out);

            b->normalize(b, layer->feed_forward_norm);
            b->project(b, layer->up);
            b->project(b, layer->down);
        }
        b->emit(b, done == encoder->description->layers ? encoder->final_norm : NULL, &tap->readout);
    }
    return b->finish(b, error);
}

static enum status load(struct encoder *encoder, const struct model *model, struct interrupt interrupt, int depth,
                        struct error *error) {
    struct backend *b = encoder->backend;
    encoder->embeddings = b->load_table(b, &model->embeddings);
    encoder->final_norm = b->load_norm(b, &model->final_norm);
    for (int i = 0; i < depth; i++) {
        const struct layer_weights *from = &model->layers[i];
        struct layer *layer = &encoder->layers[i];
        if (interrupt.requested && interrupt.requested(interrupt.context))
            return FAIL(error, STATUS_STOPPED, "stopped");
        layer->attention_norm = b->load_norm(b, &from->attention_norm);
        layer->qkv = b->load_linear(b, &from->qkv);
        layer->attention_out = b->load_linear(b, &from->attention_out);
        layer->feed_forward_norm = b->load_norm(b, &from->feed_forward_norm);
        layer->up = b->load_linear(b, &from->up);
        layer->down = b->load_linear(b, &from->down);
    }
    return b->finish(b, error);
}

enum status encoder_open(const struct model *model, struct backend_config config, int depth, struct encoder **opened,
                         struct error *error) {
    struct encoder *encoder = calloc(1, sizeof *encoder + depth * sizeof(struct layer));
    if (!encoder)
        return FAIL_NO_MEMORY(error);
    encoder->description = &model->description;
    config.width = model->description.width;
    config.heads = model->description.heads;
    config.hidden = model->description.hidden;
    enum status status = devices_open(&config, &encoder->backend, error);
    if (status == STATUS_OK)
        status = load(encoder, model, config.interrupt, depth, error);
    if (status == STATUS_OK) {
        *opened = encoder;
        return STATUS_OK;
    }
    encoder_close(encoder);
    if (status == STATUS_NO_MEMORY)
        error_format(error, status, "%s does not fit (%s); choose a smaller model with --model%s", model->source.name,
                     error->text, config.device == DEVICE_CPU ? "" : ", or use --device cpu");
    return status;
}

struct backend *encoder_backend(const struct encoder *encoder) {
    return encoder->backend;
}

void encoder_close(struct encoder *encoder) {
    if (encoder && encoder->backend)
        encoder->backend->close(encoder->backend);
    free(encoder);
}
