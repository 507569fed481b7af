// An array that grows at its end. It starts zeroed, and its owner frees `items`.
#pragma once

#include <stddef.h>

#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                                                  \
        size_t count, capacity;                                                                                        \
    }

// Adds a zeroed item and gives its address, or NULL without memory. Earlier items may move.
#define ARRAY_ADD(array)                                                                                               \
    array_add(&(array)->items, &(array)->count, &(array)->capacity, sizeof(__typeof__(*(array)->items)))

void *array_add(void *items, size_t *count, size_t *capacity, size_t size);
