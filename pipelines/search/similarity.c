// Threads take turns at reading a block of vectors, and each scores its own block against all queries.
#include "pipelines/search/similarity.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "kernels/cpu/cpu.h"

const char *const METRIC_NAMES[METRIC_COUNT] = {"cosine", "centred", "standardised"};

struct block {
    int count;
    int64_t ordinals[TARGET_BLOCK];
    float vectors[];
};

static struct block *block_create(int width) {
    return malloc(sizeof(struct block) + sizeof(float) * TARGET_BLOCK * width);
}

static enum status next_block(const struct similarity *s, struct vector_cursor *cursor, struct block *block,
                              struct error *error) {
    block->count = 0;
    if (s->observer->stop_requested())
        return FAIL(error, STATUS_STOPPED, "stopped by a signal");
    return store_next_vectors(cursor, TARGET_BLOCK, block->vectors, block->ordinals, &block->count, error);
}

static enum status sum_up(struct similarity *s, struct block *block, double *sums, double *squares,
                          struct error *error) {
    const int width = s->collection->kind.width;
    struct store_counts counts;
    TRY(store_check_records(s->collection->store, &counts, error));
    struct vector_cursor cursor = {s->collection->store, s->collection->kind, .expected = counts.done};
    while (!cursor.ended) {
        TRY(next_block(s, &cursor, block, error));
        for (const float *row = block->vectors; row < block->vectors + (size_t)block->count * width; row += width) {
            for (int i = 0; i < width; i++)
                sums[i] += row[i], squares[i] += (double)row[i] * row[i];
        }
        s->targets += block->count;
    }
    return s->targets ? STATUS_OK : FAIL(error, STATUS_BAD_INPUT, "%s has no vectors", s->collection->path);
}

enum status similarity_prepare(struct similarity *s, enum metric metric, struct error *error) {
    const int width = s->collection->kind.width;
    struct block *block = block_create(width);
    double *sums = calloc(2 * (size_t)width, sizeof *sums);
    s->shift = malloc(2 * sizeof(float) * width);
    const enum status status =
        block && sums && s->shift ? sum_up(s, block, sums, sums + width, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK && metric != METRIC_COSINE && s->targets < 3) {
        s->observer->note("%s has too few vectors to centre them, so the scores are plain cosines",
                          s->collection->path);
        metric = METRIC_COSINE;
    }
    for (int i = 0; status == STATUS_OK && i < width; i++) {
        const double mean = sums[i] / (double)s->targets, variance = sums[width + i] / (double)s->targets - mean * mean;
        s->scale = s->shift + width;
        s->shift[i] = metric == METRIC_COSINE ? 0 : (float)mean;
        s->scale[i] = metric != METRIC_STANDARDISED    ? 1
                      : variance > 1e-12 * mean * mean ? (float)(1 / sqrt(variance))
                                                       : 0;
    }
    free(block);
    free(sums);
    return status;
}

void similarity_release(struct similarity *similarity) {
    free(similarity->shift);
}

// Widths are multiples of 16.
static void to_unit_vectors(const struct similarity *s, float *vectors, int count) {
    const int width = s->collection->kind.width;
    for (float *row = vectors; row < vectors + (size_t)count * width; row += width) {
        float lanes[16] = {0}, squares = 0;
        for (int i = 0; i < width; i++)
            row[i] = (row[i] - s->shift[i]) * s->scale[i];
        for (int i = 0; i + 16 <= width; i += 16) {
            for (int lane = 0; lane < 16; lane++)
                lanes[lane] += row[i + lane] * row[i + lane];
        }
        for (int lane = 0; lane < 16; lane++)
            squares += lanes[lane];
        const float by = squares > 0 ? 1 / sqrtf(squares) : 0;
        for (int i = 0; i < width; i++)
            row[i] *= by;
    }
}

struct scan {
    const struct similarity *similarity;
    const float *queries;
    int count;
    size_t k;
    pthread_mutex_t lock; // over the rest
    struct vector_cursor cursor;
    int64_t read;
    struct error failure;
};

struct scanner {
    struct scan *scan;
    struct neighbours *found;
    bool is_main;
    pthread_t thread;
};

// A plain mutex that is used rightly cannot fail.
static bool take_block(struct scan *scan, struct block *block, bool lacks_memory, double *share) {
    (void)pthread_mutex_lock(&scan->lock);
    if (lacks_memory)
        (void)FAIL_NO_MEMORY(&scan->failure);
    const bool taken = !lacks_memory && !scan->failure.status &&
                       next_block(scan->similarity, &scan->cursor, block, &scan->failure) == STATUS_OK && block->count;
    scan->read += taken ? block->count : 0;
    *share = (double)scan->read / (double)scan->similarity->targets;
    (void)pthread_mutex_unlock(&scan->lock);
    return taken;
}

static void *run_scanner(void *context) {
    const struct scanner *scanner = context;
    struct scan *scan = scanner->scan;
    const struct similarity *s = scan->similarity;
    struct block *block = block_create(s->collection->kind.width);
    double share, started = system_seconds();
    for (bool fine = block; take_block(scan, block, !fine, &share) && block;) {
        to_unit_vectors(s, block->vectors, block->count);
        fine = neighbours_update(scanner->found, scan->k, scan->queries, scan->count, block->vectors, block->ordinals,
                                 block->count, s->collection->kind.width);
        if (scanner->is_main)
            s->observer->progress(
                &(struct progress){"searching", share, (system_seconds() - started) * (1 / share - 1)});
    }
    free(block);
    return NULL;
}

// Starts a helper with lists of its own, in one allocation.
static bool start_helper(struct scan *scan, const struct neighbours *like, struct scanner *helper) {
    *helper =
        (struct scanner){.scan = scan, .found = malloc(scan->count * (sizeof *like + scan->k * sizeof *like->best))};
    for (int i = 0; helper->found && i < scan->count; i++)
        helper->found[i] = (struct neighbours){(struct heap_item *)(helper->found + scan->count) + i * scan->k,
                                               .excluded = like[i].excluded};
    if (helper->found && pthread_create(&helper->thread, NULL, run_scanner, helper) == 0)
        return true;
    free(helper->found);
    return false;
}

enum status similarity_scan(const struct similarity *s, float *queries, int count, size_t k, struct neighbours *found,
                            struct error *error) {
    struct scan scan = {s,
                        queries,
                        count,
                        k,
                        PTHREAD_MUTEX_INITIALIZER,
                        .cursor = {s->collection->store, s->collection->kind, .expected = s->targets}};
    struct scanner *helpers = calloc(s->threads, sizeof *helpers);
    int started = 0;
    cpu_confine_blas();
    to_unit_vectors(s, queries, count);
    while (helpers && started < s->threads - 1 && start_helper(&scan, found, &helpers[started]))
        started++; // with fewer, it only takes longer
    (void)run_scanner(&(struct scanner){.scan = &scan, .found = found, .is_main = true});
    for (int i = 0; i < started; i++) {
        (void)pthread_join(helpers[i].thread, NULL); // cannot fail for a thread of ours
        for (int query = 0; query < count; query++)
            neighbours_join(&found[query], &helpers[i].found[query], k);
        free(helpers[i].found);
    }
    free(helpers);
    s->observer->progress(NULL);
    for (int query = 0; query < count; query++)
        neighbours_sort(&found[query]);
    *error = scan.failure;
    return error->status;
}
