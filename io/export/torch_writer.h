// Writes a record's tensors as torch.save would write esm-extract's dictionary.
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

// The tensors of one group follow each other.
struct torch_tensor {
    const char *group; // such as "mean_representations"
    int layer;
    int64_t rows, width; // 0 rows for a vector
    size_t offset;       // of its floats in `values`
};

// Starts zeroed.
struct torch_record {
    struct text label, values;
    ARRAY(struct torch_tensor) tensors;
};

// Never replaces a file, and leaves syncing to the caller.
enum status torch_write(const char *path, const struct torch_record *record, struct error *error);
