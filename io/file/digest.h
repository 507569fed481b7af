// Checksums of files, in hexadecimal.
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum { SHA256_DIGITS = 64, SHA1_DIGITS = 40 };

struct digest {
    char hex[SHA256_DIGITS + 1];
};

// Whether `text` is exactly this many lower-case hexadecimal digits.
bool is_hex(const char *text, int digits);

// The SHA-256 of an open file, which messages call `path`.
enum status digest_file(int descriptor, const char *path, struct digest *digest, struct error *error);

// Whether `checksum` is the file's SHA-256, or its name as a Git blob.
enum status digest_matches(const char *path, const char *checksum, bool *matches, struct error *error);

void digest_text(const char *text, struct digest *digest); // SHA-256
