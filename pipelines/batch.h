// Sequences on their way through a worker, and then their results.
#ifndef FATSEQ_PIPELINES_BATCH_H
#define FATSEQ_PIPELINES_BATCH_H

#include "pipelines/recipe.h"

struct batch_item {
    struct record *record;
    int32_t first_token;
    struct sequence_outcome outcome;
};

struct batch {
    const struct outputs *outputs;
    const struct model_description *model;
    bool composite; // each item takes several passes through the model
    int32_t count, capacity;
    int32_t tokens; // of its items, special ones included
    int64_t load;   // of their passes
    struct batch_item *items;

    struct error failure; // if the whole batch came to nothing
    float *pooled;        // [layer][pooling][item][width]
    float *rows;          // [layer][token][width], for per-residue output
};

struct batch *batch_create(const struct recipe *recipe, bool composite); // NULL without memory

// Takes the record over, unless it fails for lack of memory.
bool batch_add(struct batch *batch, struct record *record);

bool batch_allocate_results(struct batch *batch);

// `layer` and `pooling` index the lists in the outputs.
float *batch_pooled(const struct batch *batch, int layer, int pooling, int item);
float *batch_rows(const struct batch *batch, int layer, int item);        // from the item's first token on
float *batch_letter_rows(const struct batch *batch, int layer, int item); // from that of its first letters on

bool batch_is_finite(const struct batch *batch, int item);

// Leaves the rows of a reverse strand in the forward strand's order.
enum status batch_store(const struct batch *batch, int item, struct store *store, struct error *error);

void batch_free(struct batch *batch);

#endif
