// Sequences on their way through a worker, and then their results.
#ifndef FATSEQ_PIPELINES_ENGINE_BATCH_H
#define FATSEQ_PIPELINES_ENGINE_BATCH_H

#include "pipelines/setup/run_config.h"

struct batch_item {
    struct record *record;
    int32_t *picks, pick_count; // the only tokens whose rows are wanted, from 0 and rising; NULL for all
    int64_t load;               // the tokens of all the windows that it needs, special ones included
    double work;                // their floating-point operations
    int64_t first_row, rows;    // of the per-residue results: a row for each pick, or for each token, special or not
    struct sequence_outcome outcome;
};

struct batch {
    const struct outputs *outputs;
    const struct model_description *model;
    int32_t count, capacity;
    int64_t load, row_count;
    struct batch_item *items;

    struct error failure; // if the whole batch came to nothing
    float *pooled;        // [layer][pooling][item][width]
    float *rows;          // [layer][row][width], for per-residue output
};

// Works out what an item takes. With picks, the outputs must have rows and no poolings.
struct batch_item batch_measure(const struct run_config *config, struct record *record, int32_t *picks,
                                int32_t pick_count);

// The place among an item's picks of the first one from `token` on.
int32_t batch_first_pick(const struct batch_item *item, int32_t token);

// An item with picks needs only the windows that hold one.
bool batch_needs_window(const struct batch_item *item, struct windows windows, int32_t index);

struct batch *batch_create(const struct run_config *config); // NULL without memory

// Takes the item's record and picks over, unless it fails for lack of memory.
bool batch_add(struct batch *batch, struct batch_item item);

// The size of the results of `items` items that have `rows` rows in all.
size_t batch_result_bytes(const struct batch *batch, int64_t items, int64_t rows);

bool batch_allocate_results(struct batch *batch);

// `layer` and `pooling` index the lists in the outputs.
float *batch_pooled(const struct batch *batch, int layer, int pooling, int item);
float *batch_row(const struct batch *batch, int layer, int64_t row);
float *batch_letter_rows(const struct batch *batch, int layer, int item); // of its letters' tokens, or of its picks

void batch_fail(struct batch *batch, int item, const char *cause);

bool batch_is_finite(const struct batch *batch, int item);

// Leaves the rows of a reverse strand in the forward strand's order.
enum status batch_store(const struct batch *batch, int item, struct store *store, struct error *error);

void batch_free(struct batch *batch);

#endif
