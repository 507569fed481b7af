// Hashes files with Nettle.
#include "io/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"

bool is_hex(const char *text, int digits) {
    return strspn(text, "0123456789abcdef") == (size_t)digits && !text[digits];
}

enum status digest_file(const char *path, bool as_git_blob, struct digest *digest, struct error *error) {
    const struct nettle_hash *hash = as_git_blob ? &nettle_sha1 : &nettle_sha256;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
    uint8_t block[1 << 16];
    struct stat about;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = descriptor < 0 ? -1 : fstat(descriptor, &about);

    hash->init(&state);
    if (count == 0 && as_git_blob) {
        const struct phrase prefix = phrase_format("blob %lld", (long long)about.st_size);
        hash->update(&state, strlen(prefix.text) + 1, (const uint8_t *)prefix.text);
    }
    while (count >= 0 && (count = read(descriptor, block, sizeof block)) > 0)
        hash->update(&state, count, block);
    const enum status status = count < 0 ? FAIL(error, STATUS_FAILED, "%s: %s", path, strerror(errno)) : STATUS_OK;
    if (descriptor >= 0)
        (void)close(descriptor); // only read

    hash->digest(&state, hash->digest_size, block);
    *digest = (struct digest){""};
    base16_encode_update(digest->hex, hash->digest_size, block);
    return status;
}

void digest_text(const char *text, struct digest *digest) {
    struct sha256_ctx state;
    uint8_t bytes[SHA256_DIGEST_SIZE];
    nettle_sha256.init(&state);
    nettle_sha256.update(&state, strlen(text), (const uint8_t *)text);
    nettle_sha256.digest(&state, sizeof bytes, bytes);
    *digest = (struct digest){""};
    base16_encode_update(digest->hex, sizeof bytes, bytes);
}

enum status digest_file_once(const char *path, struct digest *digest, struct error *error) {
    struct stat about;
    if (stat(path, &about) != 0)
        return FAIL(error, STATUS_FAILED, "%s: %s", path, strerror(errno));
    // The device number is left out, since it differs between the nodes that share a file system.
    char name[PATH_MAX], memo[PATH_MAX];
    struct error unimportant;
    const bool has_memo =
        path_format(name, &unimportant, "fatseq/sha256/%llx-%llx-%llx.%lx-%llx.%lx", (long long)about.st_ino,
                    (long long)about.st_size, (long long)about.st_mtime, about.st_mtim.tv_nsec,
                    (long long)about.st_ctime, about.st_ctim.tv_nsec) == STATUS_OK &&
        path_in_user_cache(memo, name, &unimportant) == STATUS_OK;
    if (has_memo && file_read_line(memo, digest->hex, sizeof digest->hex) && is_hex(digest->hex, SHA256_DIGITS))
        return STATUS_OK;

    const bool settled = time(NULL) - about.st_ctime >= 2; // or a write in the same tick could go unseen
    TRY(digest_file(path, false, digest, error));
    if (has_memo && settled)
        (void)file_replace(memo, digest->hex, &unimportant); // without it, the next run hashes again
    return STATUS_OK;
}
