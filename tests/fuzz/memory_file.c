// One anonymous file, rewritten for each input.
#include "tests/fuzz/memory_file.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"

const char *memory_file(const uint8_t *bytes, size_t size) {
    static int descriptor = -1;
    static struct phrase path;
    if (descriptor < 0) {
        descriptor = memfd_create("input", 0);
        path = phrase_format("/proc/self/fd/%d", descriptor);
    }
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, bytes, size, 0) != (ssize_t)size)
        abort();
    return path.text;
}
