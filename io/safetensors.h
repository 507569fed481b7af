// Maps a safetensors file and finds its tensors.
#ifndef FATSEQ_IO_SAFETENSORS_H
#define FATSEQ_IO_SAFETENSORS_H

#include <stdbool.h>

#include "base/error.h"
#include "base/tensor.h"

struct safetensors;

enum status safetensors_open(const char *path, struct safetensors **opened, struct error *error);

bool safetensors_has(const struct safetensors *file, const char *name);

// Finds a matrix, or a vector if `rows` is 0, and checks its shape and its place in the file. The data lasts until the
// file is closed.
enum status safetensors_get(const struct safetensors *file, const char *name, int64_t rows, int64_t columns,
                            struct tensor *tensor, struct error *error);

// The name of the first tensor that contains `part`, or NULL.
const char *safetensors_find(const struct safetensors *file, const char *part);

// Brings the file into memory now, instead of page by page later.
void safetensors_prefetch(const struct safetensors *file);

void safetensors_close(struct safetensors *file);

#endif
