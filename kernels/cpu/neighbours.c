// Scores are looked at while they are still in the cache. Nearly all are below the weakest of the best so far.
#include "kernels/cpu/neighbours.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

enum { QUERY_BLOCK = 256, RUN = 64 };

static void offer(struct neighbours *found, size_t k, struct heap_item item) {
    if (found->count < k)
        heap_add(found->best, found->count++, item);
    else if (heap_less(found->best[0], item))
        heap_replace_top(found->best, k, item);
}

static void take_run(struct neighbours *found, size_t k, const float *scores, const int64_t *labels, int count) {
    const float bar = found->count < k ? -INFINITY : (float)found->best[0].key, first = scores[0];
    float sum = 0, squares = 0; // about the first score, since raw cosines are all alike
    int above = 0;
#pragma omp simd reduction(+ : sum, squares, above)
    for (int i = 0; i < count; i++) {
        sum += scores[i] - first;
        squares += (scores[i] - first) * (scores[i] - first);
        above += scores[i] >= bar;
    }
    found->seen += count;
    found->sum += sum + (double)first * count;
    found->squares += squares + (double)first * (2.0 * sum + (double)first * count);
    for (int i = 0; above && i < count; i++) {
        if (labels[i] == found->excluded) {
            found->seen--;
            found->sum -= scores[i];
            found->squares -= (double)scores[i] * scores[i];
        } else if (scores[i] >= bar) {
            offer(found, k, (struct heap_item){scores[i], -labels[i]});
        }
    }
}

bool neighbours_update(struct neighbours *found, size_t k, const float *queries, int count, const float *targets,
                       const int64_t *labels, int rows, int width) {
    float *scores = malloc(sizeof *scores * QUERY_BLOCK * TARGET_BLOCK);
    if (!scores)
        return false;
    for (int first = 0; first < count; first += QUERY_BLOCK) {
        const int now = count - first < QUERY_BLOCK ? count - first : QUERY_BLOCK;
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, now, rows, width, 1, queries + (size_t)first * width,
                    width, targets, width, 0, scores, rows);
        for (int query = 0; query < now; query++) {
            for (int at = 0; at < rows; at += RUN)
                take_run(&found[first + query], k, scores + (size_t)query * rows + at, labels + at,
                         rows - at < RUN ? rows - at : RUN);
        }
    }
    free(scores);
    return true;
}

void neighbours_join(struct neighbours *found, const struct neighbours *other, size_t k) {
    found->seen += other->seen;
    found->sum += other->sum;
    found->squares += other->squares;
    for (size_t i = 0; i < other->count; i++)
        offer(found, k, other->best[i]);
}

static int better_first(const void *a, const void *b) {
    const struct heap_item *x = a, *y = b;
    return heap_less(*x, *y) - heap_less(*y, *x);
}

void neighbours_sort(struct neighbours *found) {
    qsort(found->best, found->count, sizeof *found->best, better_first);
}
