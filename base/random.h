// Seeded numbers for benchmarks and self-tests (SplitMix64).
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t random_next(uint64_t *state) {
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

// Close to normal: each is a sum of four uniform numbers.
static inline void random_fill(uint64_t *state, float *values, size_t count, float mean, float deviation) {
    for (size_t i = 0; i < count; i++) {
        const uint64_t x = random_next(state), sum = (x & 0xffff) + (x >> 16 & 0xffff) + (x >> 32 & 0xffff) + (x >> 48);
        values[i] = mean + deviation * ((float)sum - 131070) / 37837.2F;
    }
}
