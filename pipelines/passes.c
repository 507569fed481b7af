// A token's row is the mean of its rows in the windows that hold it, weighted so that each window fades out towards a
// neighbour. Windows come in order, so one window's worth of unfinished rows is all that needs keeping.
#include "pipelines/passes.h"

#include <stdlib.h>

#include "base/array.h"

enum { FADE_PARTS = 8 }; // a window fades over this part of its length: 128 of 1,022 residues

struct pass {
    int item, strand;
    int32_t first, count; // of the strand's tokens
    int32_t finished;     // how many of those no later pass holds
    int32_t windows;      // of the strand
};

struct job {
    struct encoder *encoder;
    struct batch *batch;
    size_t width, span;
    int32_t lead, trail;
    int32_t *strand; // the tokens of the one whose passes are being queued

    // The passes that are waiting to run together, and then their results
    ARRAY(struct pass) passes;
    int32_t *offsets, *tokens;
    float *pooled, *rows; // [layer][pooling][pass][width] and [layer][token][width]
    bool needs_rows;

    // The strand being blended
    float *ring, *weights; // [layer][token % span][width], and the sum of each token's weights
    double *sums;          // [layer][POOL_COUNT][width]
};

static float *pooled_of(const struct job *job, int layer, int pooling, size_t pass) {
    return job->pooled +
           (((size_t)layer * job->batch->outputs->pooling_count + pooling) * job->passes.count + pass) * job->width;
}

static float *rows_of(const struct job *job, int layer, size_t pass) {
    return job->rows + ((size_t)layer * job->offsets[job->passes.count] + job->offsets[pass]) * job->width;
}

// Blending

static float weight_of(const struct job *job, const struct pass *pass, int32_t i) {
    const int32_t fade = (int32_t)job->span / FADE_PARTS + 1;
    const int32_t in = pass->first ? i + 1 : fade;
    const int32_t out =
        pass->first + pass->count < job->batch->items[pass->item].record->tokens ? pass->count - i : fade;
    return (float)(in < out ? (in < fade ? in : fade) : out < fade ? out : fade);
}

static void finish_row(const struct job *job, const struct pass *pass, int layer, int32_t token) {
    const struct record *record = job->batch->items[pass->item].record;
    float *row = job->ring + (layer * job->span + token % job->span) * job->width;
    double *sums = job->sums + (size_t)layer * POOL_COUNT * job->width;
    for (size_t i = 0; i < job->width; i++) {
        row[i] /= job->weights[token % job->span];
        sums[POOL_MEAN * job->width + i] += row[i] / (double)record->tokens;
        if (!(row[i] <= sums[POOL_MAX * job->width + i]) && !isnan(sums[POOL_MAX * job->width + i]))
            sums[POOL_MAX * job->width + i] = row[i];
        if (token == record->pick - 1)
            sums[POOL_CLS * job->width + i] = row[i];
    }
    if (job->batch->rows && pass->strand == 0)
        memcpy(batch_letter_rows(job->batch, layer, pass->item) + token * job->width, row, sizeof *row * job->width);
    memset(row, 0, sizeof *row * job->width);
}

static void blend(const struct job *job, size_t index) {
    const struct pass *pass = &job->passes.items[index];
    const int layers = job->batch->outputs->layer_count;
    for (int32_t i = 0; i < pass->count; i++) {
        const int32_t token = pass->first + i;
        const float weight = weight_of(job, pass, i);
        job->weights[token % job->span] += weight;
        for (int layer = 0; layer < layers; layer++) {
            const float *from = rows_of(job, layer, index) + (job->lead + i) * job->width;
            float *to = job->ring + (layer * job->span + token % job->span) * job->width;
            for (size_t column = 0; column < job->width; column++)
                to[column] += weight * from[column];
            if (i < pass->finished)
                finish_row(job, pass, layer, token);
        }
        if (i < pass->finished)
            job->weights[token % job->span] = 0;
    }
    for (int layer = 0; layer < layers && !job->batch->items[pass->item].record->pick; layer++) {
        for (size_t column = 0; column < job->width; column++)
            job->sums[((size_t)layer * POOL_COUNT + POOL_CLS) * job->width + column] +=
                rows_of(job, layer, index)[column] / (double)pass->windows;
    }
}

static void clear_sums(const struct job *job) {
    for (size_t i = 0; i < (size_t)job->batch->outputs->layer_count * POOL_COUNT * job->width; i++)
        job->sums[i] = i / job->width % POOL_COUNT == POOL_MAX ? -INFINITY : 0;
}

// Adds a finished strand to its item's results. A strand of one pass was pooled by the back end.
static void add_strand(const struct job *job, size_t index) {
    const struct pass *pass = &job->passes.items[index];
    const struct outputs *outputs = job->batch->outputs;
    for (int layer = 0; layer < outputs->layer_count; layer++) {
        for (int pooling = 0; pooling < outputs->pooling_count; pooling++) {
            const double *blended = job->sums + ((size_t)layer * POOL_COUNT + outputs->poolings[pooling]) * job->width;
            float *to = batch_pooled(job->batch, layer, pooling, pass->item);
            for (size_t i = 0; i < job->width; i++) {
                const float value = pass->windows > 1 ? (float)blended[i] : pooled_of(job, layer, pooling, index)[i];
                to[i] = pass->strand ? (to[i] + value) / 2 : value;
            }
        }
        if (job->batch->rows && pass->strand == 0 && pass->windows == 1)
            memcpy(batch_letter_rows(job->batch, layer, pass->item),
                   rows_of(job, layer, index) + job->lead * job->width, sizeof(float) * pass->count * job->width);
    }
    clear_sums(job);
}

// Running

static enum status run_passes(struct job *job, struct error *error) {
    const struct outputs *outputs = job->batch->outputs;
    const size_t row_bytes = sizeof(float) * job->width * outputs->layer_count, count = job->passes.count;
    free(job->pooled);
    job->pooled = malloc(row_bytes * outputs->pooling_count * count);
    if (!job->pooled)
        return FAIL_NO_MEMORY(error);
    struct tap taps[MOST_LAYERS + 1];
    for (int layer = 0; layer < outputs->layer_count; layer++) {
        taps[layer] = (struct tap){outputs->layers[layer], {.tokens = job->needs_rows ? rows_of(job, layer, 0) : NULL}};
        for (int pooling = 0; pooling < outputs->pooling_count; pooling++)
            taps[layer].readout.pooled[outputs->poolings[pooling]] = pooled_of(job, layer, pooling, 0);
    }
    const struct packed_batch packed = {(int32_t)count, job->offsets, job->tokens, job->lead, job->trail, NULL};
    TRY(encoder_forward(job->encoder, &packed, taps, outputs->layer_count, error));
    for (size_t i = 0; i < count; i++) {
        const struct pass *pass = &job->passes.items[i];
        if (pass->windows > 1)
            blend(job, i);
        if (pass->finished == pass->count)
            add_strand(job, i);
    }
    job->passes.count = 0;
    job->needs_rows = false;
    return STATUS_OK;
}

static enum status queue_pass(struct job *job, struct pass pass, int32_t token_limit, struct error *error) {
    if (job->passes.count && job->offsets[job->passes.count] + job->lead + pass.count + job->trail > token_limit)
        TRY(run_passes(job, error));
    struct pass *queued = ARRAY_ADD(&job->passes);
    if (!queued)
        return FAIL_NO_MEMORY(error);
    *queued = pass;
    int32_t *offset = &job->offsets[job->passes.count - 1];
    offset[1] = offset[0] + encoder_frame(job->encoder, job->strand + pass.first, pass.count, job->tokens + offset[0]);
    job->needs_rows |= pass.windows > 1 || job->batch->rows;
    return STATUS_OK;
}

// Windows are spread evenly. For a record with a pick, only those that hold it are run.
static enum status queue_strand(struct job *job, int item, int strand, int32_t token_limit, struct error *error) {
    const struct record *record = job->batch->items[item].record;
    const int64_t windows = outputs_windows(job->batch->outputs, job->batch->model, record->tokens);
    const int32_t count = windows > 1 ? (int32_t)job->span : (int32_t)record->tokens;
    encoder_tokenize(job->encoder, record->letters, record->length, strand || record->strand == STRAND_REVERSE,
                     job->strand);
    for (int64_t window = 0, first = 0, next; window < windows; window++, first = next) {
        next = window + 1 < windows ? (record->tokens - count) * (window + 1) / (windows - 1) : record->tokens;
        const bool last = window + 1 == windows || (record->pick && next >= record->pick);
        if (record->pick <= first + count)
            TRY(queue_pass(job,
                           (struct pass){item, strand, (int32_t)first, count, last ? count : (int32_t)(next - first),
                                         (int32_t)windows},
                           token_limit, error));
        if (last)
            break;
    }
    return STATUS_OK;
}

static enum status run_job(struct job *job, int first, int stop, int32_t token_limit, struct error *error) {
    const struct batch *batch = job->batch;
    const size_t row = job->width * batch->outputs->layer_count;
    size_t longest = 1, room = 0, widest_pass = 1;
    for (int item = first; item < stop; item++) {
        const size_t tokens = batch->items[item].record->tokens;
        const size_t pass = job->lead +
                            (batch->outputs->context == CONTEXT_WINDOWS && tokens > job->span ? job->span : tokens) +
                            job->trail;
        longest = tokens > longest ? tokens : longest;
        widest_pass = pass > widest_pass ? pass : widest_pass;
        room += outputs_load(batch->outputs, batch->model, (int64_t)tokens);
    }
    room = room < (size_t)token_limit ? room : (size_t)token_limit;
    room = room > widest_pass ? room : widest_pass;
    const bool windowed = outputs_windows(batch->outputs, batch->model, (int64_t)longest) > 1;
    job->strand = malloc(sizeof(int32_t) * longest);
    job->offsets = calloc(2 * room + 1, sizeof(int32_t));
    job->rows = malloc(sizeof(float) * row * (windowed || batch->rows ? room : 1));
    job->ring = calloc(job->span * (row + 1), sizeof(float));
    job->sums = malloc(sizeof(double) * POOL_COUNT * row);
    if (!job->strand || !job->offsets || !job->rows || !job->ring || !job->sums)
        return FAIL_NO_MEMORY(error);
    job->tokens = job->offsets + room + 1;
    job->weights = job->ring + job->span * row;
    clear_sums(job);
    for (int item = first; item < stop; item++) {
        for (int strand = 0; strand <= batch->outputs->both_strands; strand++)
            TRY(queue_strand(job, item, strand, token_limit, error));
    }
    return job->passes.count ? run_passes(job, error) : STATUS_OK;
}

enum status passes_forward(struct encoder *encoder, struct batch *batch, int first, int stop, int32_t token_limit,
                           struct error *error) {
    const struct tokenizer *tokenizer = batch->model->family->tokenizer;
    struct job job = {encoder,
                      batch,
                      batch->model->width,
                      description_span(batch->model),
                      tokenizer->lead,
                      .trail = tokenizer->trail};
    const enum status status = run_job(&job, first, stop, token_limit, error);
    void *const owned[] = {job.strand, job.passes.items, job.offsets, job.pooled, job.rows, job.ring, job.sums};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
    return status;
}
