// Fuzzes config.json. A description that is accepted must be one that the back ends run.
#include <stdlib.h>

#include "kernels/backend.h"
#include "model/description.h"
#include "tests/fuzz/memory_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct model_description d;
    struct error error;
    if (description_read(memory_file(bytes, size), &d, &error) == STATUS_OK &&
        (d.layers > MOST_LAYERS || !backend_supports_head_size(d.head_size) || !(d.norm_epsilon > 0)))
        abort();
    return 0;
}
