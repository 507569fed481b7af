// Hashes files with Nettle.
#include "io/file/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <nettle/version.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

union hash_state {
    struct sha1_ctx sha1;
    struct sha256_ctx sha256;
};

bool is_hex(const char *text, int digits) {
    return strspn(text, "0123456789abcdef") == (size_t)digits && !text[digits];
}

static void finish(const struct nettle_hash *hash, union hash_state *state, struct digest *digest) {
    uint8_t bytes[SHA256_DIGEST_SIZE];
#if NETTLE_VERSION_MAJOR >= 4
    hash->digest(state, bytes);
#else
    hash->digest(state, hash->digest_size, bytes);
#endif
    *digest = (struct digest){""};
    base16_encode_update(digest->hex, hash->digest_size, bytes);
}

// A `prefix` is hashed first, with its NUL.
static enum status hash_file(const struct nettle_hash *hash, const char *prefix, int descriptor, const char *path,
                             struct digest *digest, struct error *error) {
    union hash_state state;
    uint8_t block[1 << 16];
    ssize_t count;
    hash->init(&state);
    if (prefix)
        hash->update(&state, strlen(prefix) + 1, (const uint8_t *)prefix);
    for (off_t at = 0; (count = pread(descriptor, block, sizeof block, at)) > 0; at += count)
        hash->update(&state, count, block);
    finish(hash, &state, digest);
    return count < 0 ? FAIL(error, STATUS_FAILED, "%s: %s", path, strerror(errno)) : STATUS_OK;
}

enum status digest_file(int descriptor, const char *path, struct digest *digest, struct error *error) {
    return hash_file(&nettle_sha256, NULL, descriptor, path, digest, error);
}

static enum status compare(int descriptor, const char *path, const char *checksum, bool *matches, struct error *error) {
    const bool is_long = is_hex(checksum, SHA256_DIGITS);
    struct digest digest = {""};
    struct stat about;
    if (descriptor < 0 || fstat(descriptor, &about) != 0)
        return FAIL(error, STATUS_FAILED, "%s: %s", path, strerror(errno));
    if (is_long)
        TRY(digest_file(descriptor, path, &digest, error));
    if (strcmp(digest.hex, checksum) != 0)
        TRY(hash_file(is_long ? &nettle_sha256 : &nettle_sha1,
                      phrase_format("blob %lld", (long long)about.st_size).text, descriptor, path, &digest, error));
    *matches = !strcmp(digest.hex, checksum);
    return STATUS_OK;
}

enum status digest_matches(const char *path, const char *checksum, bool *matches, struct error *error) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    const enum status status = compare(descriptor, path, checksum, matches, error);
    if (descriptor >= 0)
        (void)close(descriptor); // only read
    return status;
}

void digest_text(const char *text, struct digest *digest) {
    union hash_state state;
    nettle_sha256.init(&state);
    nettle_sha256.update(&state, strlen(text), (const uint8_t *)text);
    finish(&nettle_sha256, &state, digest);
}
