// Shrinks what does not fit, and tries again in fp32 what is not finite.
#include "pipelines/compute.h"

#include <stdlib.h>

#include "pipelines/passes.h"

#define LARGEST_READOUT (256 << 20) // bytes of rows from the windows that run together

static int32_t tokens_between(const struct batch *batch, int first, int stop) {
    return (stop < batch->count ? batch->items[stop].first_token : batch->tokens) - batch->items[first].first_token;
}

static void share_time(struct batch *batch, int first, int stop, double seconds, const char *device) {
    double work = 0;
    for (int i = first; i < stop; i++)
        work += batch->items[i].record->work;
    for (int i = first; i < stop; i++)
        batch->items[i].outcome = (struct sequence_outcome){.device = device,
                                                            .seconds = seconds * (batch->items[i].record->work / work),
                                                            .batch_seconds = seconds,
                                                            .batch_size = stop - first};
}

// Runs items `first` to `stop` - 1 together, and has the back end write their results in place.
static enum status forward_once(struct encoder *encoder, struct batch *batch, int first, int stop,
                                struct error *error) {
    const struct outputs *outputs = batch->outputs;
    const struct tokenizer *tokenizer = batch->model->family->tokenizer;
    const int count = stop - first;
    int32_t *offsets = malloc(sizeof *offsets * (2 * (size_t)count + 1 + tokens_between(batch, first, stop)));
    if (!offsets)
        return FAIL_NO_MEMORY(error);
    int32_t *picks = offsets + count + 1, *tokens = picks + count;
    offsets[0] = 0;
    for (int i = 0; i < count; i++) {
        const struct record *record = batch->items[first + i].record;
        int32_t *own = tokens + offsets[i];
        encoder_tokenize(encoder, record->letters, record->length, record->strand == STRAND_REVERSE,
                         own + tokenizer->lead);
        offsets[i + 1] = offsets[i] + encoder_frame(encoder, own + tokenizer->lead, (int32_t)record->tokens, own);
        picks[i] = record->pick ? tokenizer->lead + record->pick - 1 : 0;
    }

    struct tap taps[MOST_LAYERS + 1];
    for (int layer = 0; layer < outputs->layer_count; layer++) {
        taps[layer] =
            (struct tap){outputs->layers[layer], {.tokens = batch->rows ? batch_rows(batch, layer, first) : NULL}};
        for (int pooling = 0; pooling < outputs->pooling_count; pooling++)
            taps[layer].readout.pooled[outputs->poolings[pooling]] = batch_pooled(batch, layer, pooling, first);
    }
    const struct packed_batch packed = {count, offsets, tokens, tokenizer->lead, tokenizer->trail, picks};
    const enum status status = encoder_forward(encoder, &packed, taps, outputs->layer_count, error);
    free(offsets);
    return status;
}

// One item can have more passes than fit at once, so their number is halved until they do.
static enum status forward_in_passes(struct encoder *encoder, struct batch *batch, int first, int stop,
                                     struct error *error) {
    int32_t limit = (int32_t)(LARGEST_READOUT / (sizeof(float) * batch->model->width * batch->outputs->layer_count));
    const int32_t suited = encoder_backend(encoder)->batch_tokens(encoder_backend(encoder));
    for (limit = limit < suited ? limit : suited;; limit /= 2) {
        const enum status status = passes_forward(encoder, batch, first, stop, limit, error);
        if (status != STATUS_NO_MEMORY || limit <= batch->model->trained_tokens)
            return status;
    }
}

static enum status forward(struct encoder *encoder, struct batch *batch, int first, int stop, struct error *error) {
    const double started = system_seconds();
    const enum status status =
        (batch->composite ? forward_in_passes : forward_once)(encoder, batch, first, stop, error);
    share_time(batch, first, stop, system_seconds() - started, encoder_backend(encoder)->name);
    return status;
}

static void mark_failed(struct batch *batch, int item, const char *cause) {
    batch->items[item].outcome.failed = true;
    batch->items[item].outcome.note = cause;
}

static enum status retry_in_fp32(struct computer *computer, struct batch *batch, int item, struct error *error) {
    struct backend_config config = computer->config;
    config.precision = PRECISION_FP32;
    if (!computer->careful)
        TRY(encoder_open(computer->model, config, computer->depth, &computer->careful, error));
    TRY(forward(computer->careful, batch, item, item + 1, error));
    batch->items[item].outcome.note = "computed in fp32, because fp16 overflowed";
    return STATUS_OK;
}

static enum status ensure_finite(struct computer *computer, struct batch *batch, int item, struct error *error) {
    if (batch->items[item].outcome.failed || batch_is_finite(batch, item))
        return STATUS_OK;
    if (encoder_backend(computer->encoder)->precision != PRECISION_FP32) {
        const enum status status = retry_in_fp32(computer, batch, item, error);
        if (status == STATUS_NO_MEMORY) {
            mark_failed(batch, item, "the result is not finite, and there is no memory to try again in fp32");
            return STATUS_OK;
        }
        if (status != STATUS_OK || batch_is_finite(batch, item))
            return status;
    }
    mark_failed(batch, item, "the result is not finite, even in fp32; the weights may be damaged");
    return STATUS_OK;
}

enum status compute_batch(struct computer *computer, struct batch *batch, struct error *error) {
    if (!batch_allocate_results(batch)) {
        for (int i = 0; i < batch->count; i++)
            mark_failed(batch, i, "its results do not fit in memory; ask for fewer --layers");
        return STATUS_OK;
    }
    for (int first = 0, stop; first < batch->count; first = stop) {
        stop = first + 1;
        while (stop < batch->count &&
               (!computer->token_limit || tokens_between(batch, first, stop + 1) <= computer->token_limit))
            stop++;
        const enum status status = forward(computer->encoder, batch, first, stop, error);
        if (status == STATUS_NO_MEMORY && stop - first > 1) {
            computer->token_limit = tokens_between(batch, first, stop) / 2;
            stop = first;
        } else if (status == STATUS_NO_MEMORY) {
            mark_failed(batch, first, "it does not fit in the device's memory; use a larger device or a smaller model");
        } else {
            TRY(status);
        }
    }
    for (int i = 0; i < batch->count; i++)
        TRY(ensure_finite(computer, batch, i, error));
    return STATUS_OK;
}
