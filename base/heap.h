// A binary heap with the least key on top. Of equal keys, the lower value is the lesser.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_item {
    double key;
    int64_t value;
};

static inline bool heap_less(struct heap_item a, struct heap_item b) {
    return a.key < b.key || (a.key == b.key && a.value < b.value);
}

// `items` has room for one more than `count`.
static inline void heap_add(struct heap_item *items, size_t count, struct heap_item item) {
    for (; count && heap_less(item, items[(count - 1) / 2]); count = (count - 1) / 2)
        items[count] = items[(count - 1) / 2];
    items[count] = item;
}

static inline void heap_replace_top(struct heap_item *items, size_t count, struct heap_item item) {
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap_less(items[child + 1], items[child]);
        if (!heap_less(items[child], item))
            break;
        items[at] = items[child];
    }
    items[at] = item;
}
