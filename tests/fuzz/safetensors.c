// Fuzzes the checkpoint header. A tensor that is handed out must be readable to its end.
#include "io/safetensors.h"
#include "tests/fuzz/memory_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct safetensors *file;
    struct error error;
    if (safetensors_open(memory_file(bytes, size), &file, &error) != STATUS_OK)
        return 0;
    const char *name = safetensors_find(file, "");
    for (int rows = 0; name && rows <= 2; rows++) {
        struct tensor tensor;
        float values[6];
        if (safetensors_get(file, name, rows, 3, &tensor, &error) == STATUS_OK)
            tensor_to_floats(&tensor, values);
    }
    safetensors_close(file);
    return 0;
}
