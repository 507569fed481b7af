// The layout of a batch's results.
#include "pipelines/batch.h"

#include <stdlib.h>
#include <string.h>

struct batch *batch_create(const struct outputs *outputs, const struct model_description *model) {
    struct batch *batch = malloc(sizeof *batch);
    if (batch)
        *batch = (struct batch){.outputs = outputs, .model = model};
    return batch;
}

bool batch_add(struct batch *batch, struct record *record) {
    if (batch->count == batch->capacity) {
        const int32_t capacity = 2 * batch->capacity + 16;
        struct batch_item *items = realloc(batch->items, capacity * sizeof *items);
        if (!items)
            return false;
        batch->items = items;
        batch->capacity = capacity;
    }
    batch->items[batch->count++] = (struct batch_item){.record = record, .first_token = batch->tokens};
    batch->tokens += (int32_t)tokenizer_count(batch->model->family->tokenizer, record->length);
    return true;
}

bool batch_allocate_results(struct batch *batch) {
    const size_t per_row = sizeof(float) * batch->outputs->layer_count * batch->model->width;
    batch->pooled = malloc(per_row * batch->outputs->pooling_count * batch->count);
    if (batch->outputs->per_residue && per_row * batch->tokens < system_available_memory())
        batch->rows = malloc(per_row * batch->tokens);
    return batch->pooled && (batch->rows || !batch->outputs->per_residue);
}

float *batch_pooled(const struct batch *batch, int layer, int pooling, int item) {
    const size_t kind = (size_t)layer * batch->outputs->pooling_count + pooling;
    return batch->pooled + (kind * batch->count + item) * batch->model->width;
}

float *batch_rows(const struct batch *batch, int layer, int item) {
    return batch->rows + ((size_t)layer * batch->tokens + batch->items[item].first_token) * batch->model->width;
}

static const float *residues_of(const struct batch *batch, int layer, int item) {
    return batch_rows(batch, layer, item) + (size_t)batch->model->family->tokenizer->lead * batch->model->width;
}

static bool all_finite(const float *values, size_t count) {
    uint32_t carries = 0; // only an exponent of all ones carries into the sign bit
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, values + i, sizeof bits);
        carries |= (bits & 0x7f800000) + 0x00800000;
    }
    return !(carries >> 31);
}

bool batch_is_finite(const struct batch *batch, int item) {
    const size_t width = batch->model->width;
    bool finite = true;
    for (int layer = 0; layer < batch->outputs->layer_count; layer++) {
        for (int pooling = 0; pooling < batch->outputs->pooling_count; pooling++)
            finite &= all_finite(batch_pooled(batch, layer, pooling, item), width);
        if (batch->rows)
            finite &= all_finite(residues_of(batch, layer, item), batch->items[item].record->length * width);
    }
    return finite;
}

enum status batch_store(const struct batch *batch, int item, struct store *store, struct error *error) {
    const struct outputs *outputs = batch->outputs;
    const struct record *record = batch->items[item].record;
    const struct sequence_outcome *outcome = &batch->items[item].outcome;
    for (int layer = 0; !outcome->failed && layer < outputs->layer_count; layer++) {
        for (int pooling = 0; pooling < outputs->pooling_count; pooling++)
            TRY(store_put_vector(store, record->sequence, outputs->layers[layer],
                                 POOLING_NAMES[outputs->poolings[pooling]], batch_pooled(batch, layer, pooling, item),
                                 batch->model->width, error));
        if (batch->rows)
            TRY(store_put_residues(store, record->sequence, outputs->layers[layer], residues_of(batch, layer, item),
                                   record->length, batch->model->width, error));
    }
    return store_put_outcome(store, record->sequence, outcome, error);
}

void batch_free(struct batch *batch) {
    if (!batch)
        return;
    for (int i = 0; i < batch->count; i++)
        free(batch->items[i].record);
    free(batch->items);
    free(batch->pooled);
    free(batch->rows);
    free(batch);
}
