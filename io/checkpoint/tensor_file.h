// What the readers of the two checkpoint formats have in common.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// A file, mapped whole.
struct tensor_file {
    char *path;
    const char *bytes;
    size_t size;
};

// A tensor as a file describes it. Only that `data` to `data + bytes` lies within the file has been checked.
struct stored_tensor {
    char type[24]; // as safetensors names it: F32, F16, BF16, I64...
    int rank;
    int64_t shape[2]; // the first two sizes
    bool strided;     // its elements do not lie side by side, in order
    const char *data;
    size_t bytes;
};

// `add` returns false without memory.
struct tensor_sink {
    bool (*add)(void *context, const char *name, const struct stored_tensor *tensor);
    void *context;
};

enum status safetensors_list(const struct tensor_file *file, struct tensor_sink sink, struct error *error);

// A state dict from torch.save.
enum status torch_file_list(const struct tensor_file *file, struct tensor_sink sink, struct error *error);
