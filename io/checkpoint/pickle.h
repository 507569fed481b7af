// Reads the pickle of a PyTorch state dict as data. It knows a few names, calls nothing, and refuses everything else.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// A view into one of the archive's storages. The strings last through the call.
struct pickled_tensor {
    const char *name;
    const char *storage_key, *storage_class; // "0", "FloatStorage"
    int64_t offset, count;                   // in elements; neither is negative or over 2^40
    int rank;
    int64_t shape[2]; // the first two sizes
    bool strided;
};

typedef enum status pickle_visitor(void *context, const struct pickled_tensor *tensor, struct error *error);

// Messages leave it to the caller to name the file.
enum status pickle_list_tensors(const char *bytes, size_t size, pickle_visitor *visit, void *context,
                                struct error *error);
