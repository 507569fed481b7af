// Finds, in fixed memory, which of many hashes may come more than once. It never misses one that does. The more hashes
// there are, the more it suspects wrongly: few at ten million, and most at a billion.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { SEEN_WORDS = 1 << 22, REPEATED_WORDS = 1 << 20 };

// Two Bloom filters, in which a hash has four bits of one word. Starts zeroed.
struct repeats {
    uint64_t seen[SEEN_WORDS], repeated[REPEATED_WORDS];
};

static inline uint64_t repeats_bits(const uint8_t hash[16], uint64_t *word) {
    memcpy(word, hash + 8, sizeof *word);
    return 1ULL << hash[0] % 64 | 1ULL << hash[1] % 64 | 1ULL << hash[2] % 64 | 1ULL << hash[3] % 64;
}

static inline void repeats_add(struct repeats *repeats, const uint8_t hash[16]) {
    uint64_t word;
    const uint64_t bits = repeats_bits(hash, &word);
    if ((repeats->seen[word % SEEN_WORDS] & bits) == bits)
        repeats->repeated[word % REPEATED_WORDS] |= bits;
    repeats->seen[word % SEEN_WORDS] |= bits;
}

static inline bool repeats_may_have(const struct repeats *repeats, const uint8_t hash[16]) {
    uint64_t word;
    const uint64_t bits = repeats_bits(hash, &word);
    return (repeats->repeated[word % REPEATED_WORDS] & bits) == bits;
}
