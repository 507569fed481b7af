// Doubles an array when it is full.
#include "base/array.h"

#include <stdlib.h>
#include <string.h>

void *array_add(void *items, size_t *count, size_t *capacity, size_t size) {
    char *memory;
    memcpy(&memory, items, sizeof memory);
    if (*count == *capacity) {
        memory = reallocarray(memory, 2 * *capacity + 16, size);
        if (!memory)
            return NULL;
        *capacity = 2 * *capacity + 16;
        memcpy(items, &memory, sizeof memory);
    }
    return memset(memory + (*count)++ * size, 0, size);
}
