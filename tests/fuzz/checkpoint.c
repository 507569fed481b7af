// Fuzzes both checkpoint formats, and the pickle by itself. A tensor that is handed out must be readable to its end.
#include "io/checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include "io/checkpoint/pickle.h"
#include "tests/fuzz/memory_file.h"

static enum status check_pickled(void *context, const struct pickled_tensor *tensor, struct error *error) {
    (void)context, (void)error;
    if (tensor->offset < 0 || tensor->count < 0 || strlen(tensor->name) + strlen(tensor->storage_key) > 2000)
        abort();
    return STATUS_OK;
}

static void read_tensors(const char *path, bool from_torch) {
    struct checkpoint *checkpoint = checkpoint_create("fuzz");
    struct error error;
    size_t cursor = 0;
    const bool opened = checkpoint && checkpoint_add_file(checkpoint, path, from_torch, &error) == STATUS_OK;
    for (const char *name; opened && (name = checkpoint_next_unused(checkpoint, &cursor));) {
        for (int rows = 0; rows <= 2; rows++) {
            struct tensor tensor;
            float values[6];
            if (checkpoint_get(checkpoint, name, rows, 3, &tensor, &error) == STATUS_OK)
                tensor_to_floats(&tensor, values);
        }
    }
    checkpoint_close(checkpoint);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct error error;
    read_tensors(memory_file(bytes, size), size && bytes[0] == 'P');
    if (size && bytes[0] == 0x80)
        (void)pickle_list_tensors((const char *)bytes, size, check_pickled, NULL, &error); // any outcome will do
    return 0;
}
