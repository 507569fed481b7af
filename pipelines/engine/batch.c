// The layout of a batch's results.
#include "pipelines/engine/batch.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int32_t batch_first_pick(const struct batch_item *item, int32_t token) {
    int32_t low = 0, high = item->pick_count;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (item->picks[middle] < token)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool batch_needs_window(const struct batch_item *item, struct windows windows, int32_t index) {
    const int32_t start = window_start(windows, index);
    return !item->picks || batch_first_pick(item, start) < batch_first_pick(item, start + windows.size);
}

struct batch_item batch_measure(const struct run_config *config, struct record *record, int32_t *picks,
                                int32_t pick_count) {
    const struct outputs *outputs = &config->outputs;
    const struct windows windows = context_windows(outputs->context, record->tokens);
    const int32_t special = config->model.trained_tokens - description_span(&config->model);
    assert(!picks || (outputs->per_residue && !outputs->pooling_count));
    struct batch_item item = {.record = record, .picks = picks, .pick_count = pick_count};
    int64_t needed = 0;
    for (int32_t index = 0; index < windows.count; index++)
        needed += batch_needs_window(&item, windows, index) ? 1 + outputs->both_strands : 0;
    item.load = needed * (windows.size + special);
    item.work = (double)needed * outputs_window_work(outputs, &config->model, windows);
    item.rows = !outputs->per_residue ? 0 : picks ? pick_count : record->tokens + special;
    return item;
}

struct batch *batch_create(const struct run_config *config) {
    struct batch *batch = malloc(sizeof *batch);
    if (batch)
        *batch = (struct batch){.outputs = &config->outputs, .model = &config->model};
    return batch;
}

bool batch_add(struct batch *batch, struct batch_item item) {
    if (batch->count == batch->capacity) {
        const int32_t capacity = 2 * batch->capacity + 16;
        struct batch_item *items = realloc(batch->items, capacity * sizeof *items);
        if (!items)
            return false;
        batch->items = items;
        batch->capacity = capacity;
    }
    item.first_row = batch->row_count;
    batch->items[batch->count++] = item;
    batch->row_count += item.rows;
    batch->load += item.load;
    return true;
}

size_t batch_result_bytes(const struct batch *batch, int64_t items, int64_t rows) {
    const struct outputs *outputs = batch->outputs;
    return sizeof(float) * outputs->layer_count * batch->model->width * (items * outputs->pooling_count + rows);
}

bool batch_allocate_results(struct batch *batch) {
    const size_t row_bytes = batch_result_bytes(batch, 0, batch->row_count);
    batch->pooled = malloc(batch_result_bytes(batch, batch->count, 0) + 1);
    if (row_bytes && row_bytes < system_available_memory())
        batch->rows = malloc(row_bytes);
    return batch->pooled && (batch->rows || !row_bytes);
}

float *batch_pooled(const struct batch *batch, int layer, int pooling, int item) {
    const size_t kind = (size_t)layer * batch->outputs->pooling_count + pooling;
    return batch->pooled + (kind * batch->count + item) * batch->model->width;
}

float *batch_row(const struct batch *batch, int layer, int64_t row) {
    return batch->rows + (size_t)(layer * batch->row_count + row) * batch->model->width;
}

float *batch_letter_rows(const struct batch *batch, int layer, int item) {
    const struct batch_item *own = &batch->items[item];
    return batch_row(batch, layer, own->first_row + (own->picks ? 0 : batch->model->family->tokenizer->lead));
}

void batch_fail(struct batch *batch, int item, const char *cause) {
    batch->items[item].outcome.failed = true;
    batch->items[item].outcome.note = cause;
}

bool batch_is_finite(const struct batch *batch, int item) {
    const size_t width = batch->model->width;
    const int64_t rows = batch->items[item].picks ? batch->items[item].pick_count : batch->items[item].record->tokens;
    bool finite = true;
    for (int layer = 0; layer < batch->outputs->layer_count; layer++) {
        for (int pooling = 0; pooling < batch->outputs->pooling_count; pooling++)
            finite &= floats_are_finite(batch_pooled(batch, layer, pooling, item), width);
        if (batch->rows)
            finite &= floats_are_finite(batch_letter_rows(batch, layer, item), rows * width);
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
    batch->model->family->tokenizer->spans(record->letters, record->length, reverse, spans);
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
    for (int i = 0; i < batch->count; i++) {
        free(batch->items[i].record);
        free(batch->items[i].picks);
    }
    free(batch->items);
    free(batch->pooled);
    free(batch->rows);
    free(batch);
}
