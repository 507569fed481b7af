// Gives a fuzzer's bytes to parsers that take a path.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The path of a file in memory that holds these bytes, until the next call.
const char *memory_file(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
