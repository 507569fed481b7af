// How vectors are compared, and the scan that finds the most similar ones in a database.
#pragma once

#include "kernels/cpu/neighbours.h"
#include "pipelines/query/collection.h"

// The cosine of the vectors as they are, less the database's mean, or also divided by each dimension's deviation.
enum metric { METRIC_COSINE, METRIC_CENTRED, METRIC_STANDARDISED, METRIC_COUNT };

extern const char *const METRIC_NAMES[METRIC_COUNT];

struct similarity {
    const struct collection *collection;
    const struct observer *observer;
    int threads;
    int64_t targets;
    float *shift, *scale; // for each dimension
};

// Reads the database once, for its size and its statistics. The first three members are the caller's.
enum status similarity_prepare(struct similarity *similarity, enum metric metric, struct error *error);

// Scans the database once for `count` queries, which it changes. Labels are ordinals.
enum status similarity_scan(const struct similarity *similarity, float *queries, int count, size_t k,
                            struct neighbours *found, struct error *error);

void similarity_release(struct similarity *similarity);
