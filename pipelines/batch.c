// The layout of a batch's results.
#include "pipelines/batch.h"

#include <stdlib.h>
#include <string.h>

struct batch *batch_create(const struct recipe *recipe, bool composite) {
    struct batch *batch = malloc(sizeof *batch);
    if (batch)
        *batch = (struct batch){.outputs = &recipe->outputs, .model = &recipe->model, .composite = composite};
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
    const struct tokenizer *tokenizer = batch->model->family->tokenizer;
    batch->tokens += tokenizer->lead + (int32_t)record->tokens + tokenizer->trail;
    batch->load += outputs_load(batch->outputs, batch->model, record->tokens);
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

float *batch_letter_rows(const struct batch *batch, int layer, int item) {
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
            finite &= all_finite(batch_letter_rows(batch, layer, item), batch->items[item].record->tokens * width);
    }
    return finite;
}

static void reverse_rows(float *rows, int64_t count, int width) {
    for (float *a = rows, *b = rows + (count - 1) * width; a < b; a += width, b -= width) {
        for (int i = 0; i < width; i++) {
            const float kept = a[i];
            a[i] = b[i];
            b[i] = kept;
        }
    }
}

// Stores each run of tokens that have the same number of letters.
static enum status store_rows(const struct batch *batch, int layer, int item, struct store *store,
                              struct error *error) {
    const struct record *record = batch->items[item].record;
    const bool reverse = record->strand == STRAND_REVERSE;
    float *values = batch_letter_rows(batch, layer, item);
    uint8_t *spans = malloc(record->tokens);
    if (!spans)
        return FAIL_NO_MEMORY(error);
    tokenizer_spans(batch->model->family->tokenizer, record->letters, record->length, reverse, spans);
    if (reverse)
        reverse_rows(values, record->tokens, batch->model->width);
    enum status status = STATUS_OK;
    struct rows run = {.values = values, .start = 1, .width = batch->model->width};
    for (int64_t first = 0; status == STATUS_OK && first < record->tokens; first += run.count) {
        run.span = spans[first];
        for (run.count = 1; first + run.count < record->tokens && spans[first + run.count] == run.span;)
            run.count++;
        status = store_put_rows(store, record->sequence, batch->outputs->layers[layer], run, error);
        run.values = values + (first + run.count) * run.width;
        run.start += run.count * run.span;
    }
    free(spans);
    return status;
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
            TRY(store_rows(batch, layer, item, store, error));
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
