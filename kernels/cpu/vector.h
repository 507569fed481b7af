// The CPU's inner loops. vector.c is compiled once for each instruction set, and one copy is chosen at run time.
#ifndef FATSEQ_KERNELS_CPU_VECTOR_H
#define FATSEQ_KERNELS_CPU_VECTOR_H

#include <stddef.h>

// One head of one sequence. q, k and v have dense rows of `size` floats, and scores are in log2 units.
struct head {
    const float *q, *k, *v;
    float *out;
    size_t out_stride;
    int size, length;
};

struct vector_kernels {
    const char *name;

    // Writes the outputs of `count` queries from `first` on. A query's result does not depend on those two.
    void (*attend)(const struct head *head, int first, int count);

    // row = GELU(row + bias). `count` is a multiple of 16, here and below.
    void (*gelu)(float *row, const float *bias, int count);

    void (*layer_norm)(const float *row, const float *weight, const float *bias, float epsilon, int count, float *out);
};

// Multiples of this many queries waste no lanes.
enum { QUERY_GRAIN = 48 };

extern const struct vector_kernels vector_kernels_portable, vector_kernels_avx2, vector_kernels_avx512;

#endif
