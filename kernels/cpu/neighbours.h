// The highest dot products of some queries with a stream of targets, by blocked matrix products.
#pragma once

#include "base/heap.h"

enum { TARGET_BLOCK = 512 };

// What one query has seen. `best` has room for k items; each has a score as its key, and minus a target's label as its
// value, so that of two equal scores the lower label stays. Starts zeroed, apart from the first two.
struct neighbours {
    struct heap_item *best;
    int64_t excluded; // a label to pass over
    size_t count;
    double seen, sum, squares; // of the scores
};

// `queries` is [count][width] and `targets` is [rows][width], with at most TARGET_BLOCK rows. It uses the calling
// thread alone. Returns false without memory.
bool neighbours_update(struct neighbours *found, size_t k, const float *queries, int count, const float *targets,
                       const int64_t *labels, int rows, int width);

// Adds what `other` has seen of other targets.
void neighbours_join(struct neighbours *found, const struct neighbours *other, size_t k);

// Puts the best first. No more can be added after that.
void neighbours_sort(struct neighbours *found);
