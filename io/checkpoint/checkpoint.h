// Maps the files of a checkpoint, safetensors or PyTorch's, and finds tensors in them by name.
#pragma once

#include <stdbool.h>

#include "base/tensor.h"
#include "io/file/digest.h"

struct checkpoint;

// Starts one with no files. `name` is what messages call it. NULL without memory.
struct checkpoint *checkpoint_create(const char *name);

enum status checkpoint_add_file(struct checkpoint *checkpoint, const char *path, bool from_torch, struct error *error);

// The path of a file, or NULL past the last.
const char *checkpoint_file(const struct checkpoint *checkpoint, int index);

// Call this once the files are added. From then on no change to them goes unseen.
void checkpoint_settle(const struct checkpoint *checkpoint);

// The SHA-256 of a file, as it has been since it was added.
enum status checkpoint_digest(const struct checkpoint *checkpoint, int index, struct digest *digest,
                              struct error *error);

// Fails if a file has changed since it was added. Any thread may call it.
enum status checkpoint_check(const struct checkpoint *checkpoint, struct error *error);

// A tensor's first size, or -1 if there is none of that name.
int64_t checkpoint_rows(const struct checkpoint *checkpoint, const char *name);

// Finds a matrix, or a vector if `rows` is 0, and checks its shape. The data lasts until the checkpoint is closed.
enum status checkpoint_get(struct checkpoint *checkpoint, const char *name, int64_t rows, int64_t columns,
                           struct tensor *tensor, struct error *error);

// Goes through the names of the tensors that have not been got. *cursor starts at 0, and NULL is the end.
const char *checkpoint_next_unused(const struct checkpoint *checkpoint, size_t *cursor);

// Brings all files into memory now, instead of page by page later.
void checkpoint_prefetch(const struct checkpoint *checkpoint);

// Brings one of its tensors into this process's memory, or drops it from there. It stays readable either way.
void checkpoint_hold(const struct tensor *tensor, bool held);

void checkpoint_close(struct checkpoint *checkpoint);
