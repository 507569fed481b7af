// A file is watched through its descriptor, so one that is renamed, deleted or replaced by a rename goes on serving.
#include "io/checkpoint/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/system.h"
#include "io/file/draft.h"

struct mapped_file {
    struct mapped_file *next;
    atomic_bool taken, changed;
    char *_Atomic bytes; // set after `size`
    size_t size;
    const char *path;
    int descriptor;

    pthread_mutex_t lock; // guards the rest
    struct stat about;
    struct digest digest; // empty until it is asked for
};

// A signal handler walks this list, so its entries are reused and never freed.
static struct mapped_file *_Atomic all_files;

static struct mapped_file *take_entry(void) {
    struct mapped_file *file = all_files;
    while (file && atomic_exchange(&file->taken, true))
        file = file->next;
    if (file || !(file = malloc(sizeof *file)))
        return file;
    *file = (struct mapped_file){.next = all_files, .taken = true, .lock = PTHREAD_MUTEX_INITIALIZER};
    while (!atomic_compare_exchange_weak(&all_files, &file->next, file))
        continue;
    return file;
}

static enum status map(struct mapped_file *file, struct error *error) {
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0 || fstat(file->descriptor, &file->about) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s", file->path, strerror(errno));
    file->size = S_ISREG(file->about.st_mode) ? file->about.st_size : 0;
    char *bytes = file->size ? mmap(NULL, file->size, PROT_READ, MAP_SHARED, file->descriptor, 0) : NULL;
    const bool too_large = errno == ENOMEM;
    if (bytes == MAP_FAILED)
        return FAIL(error, too_large ? STATUS_NO_MEMORY : STATUS_FAILED, "cannot map %s: %s%s", file->path,
                    strerror(errno), too_large ? "«smaller model»" : "");
    file->bytes = bytes;
    return STATUS_OK;
}

enum status mapped_file_open(const char *path, struct mapped_file **opened, const char **bytes, size_t *size,
                             struct error *error) {
    struct mapped_file *file = take_entry();
    if (!file)
        return FAIL_NO_MEMORY(error);
    file->path = path;
    file->changed = false;
    file->digest = (struct digest){""};
    const enum status status = map(file, error);
    if (status != STATUS_OK) {
        mapped_file_close(file);
        return status;
    }
    *opened = file;
    *bytes = file->bytes;
    *size = file->size;
    return STATUS_OK;
}

// Some file systems count whole seconds, and the others follow the kernel's tick.
void mapped_file_settle(const struct mapped_file *file) {
    const struct timespec changed = file->about.st_ctim;
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now); // cannot fail for this clock
    const double age = (double)(now.tv_sec - changed.tv_sec) + 1e-9 * (double)(now.tv_nsec - changed.tv_nsec);
    const double tick = changed.tv_nsec ? 0.02 : 1.02;
    if (age < tick)
        system_sleep(age > 0 ? tick - age : tick);
}

// Changes

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// A new link, name or owner moves the change time alone, but so does a copy that keeps times. The hash tells which.
static bool is_unchanged(struct mapped_file *file) {
    struct stat now;
    struct digest digest;
    struct error unimportant;
    if (file->changed || fstat(file->descriptor, &now) != 0 || now.st_size != file->about.st_size ||
        !same_time(now.st_mtim, file->about.st_mtim))
        return false;
    if (same_time(now.st_ctim, file->about.st_ctim))
        return true;
    file->about = now;
    if (!*file->digest.hex)
        return false;
    mapped_file_settle(file);
    return digest_file(file->descriptor, file->path, &digest, &unimportant) == STATUS_OK &&
           !strcmp(digest.hex, file->digest.hex);
}

enum status mapped_file_check(struct mapped_file *file, struct error *error) {
    (void)pthread_mutex_lock(&file->lock); // neither call can fail for a plain mutex
    if (!is_unchanged(file))
        file->changed = true;
    (void)pthread_mutex_unlock(&file->lock);
    return file->changed ? FAIL(error, STATUS_FAILED,
                                "%s changed or became unreadable while it was in use; the results so far are sound, "
                                "so put it back and run the command again",
                                file->path)
                         : STATUS_OK;
}

bool mapped_file_rescue(const void *address) {
    for (struct mapped_file *file = all_files; file; file = file->next) {
        char *bytes = file->bytes;
        if (bytes && (uintptr_t)address - (uintptr_t)bytes < file->size) {
            file->changed = true;
            return mmap(bytes, file->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
        }
    }
    return false;
}

// The hash

// Where this file's hash is remembered. The device number is left out, since it differs between the nodes that share a
// file system. A sample of the bytes tells apart files of two container images, whose inodes and times can be the same.
static bool find_memo(const struct mapped_file *file, char memo[PATH_MAX]) {
    enum { SAMPLES = 16 };
    const struct stat *about = &file->about;
    char name[PATH_MAX], block[256];
    struct error unimportant;
    unsigned long long sample = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const ssize_t count = pread(file->descriptor, block, sizeof block, about->st_size / SAMPLES * i);
        if (count < 0)
            return false;
        sample = XXH3_64bits_withSeed(block, count, sample);
    }
    return path_format(name, &unimportant, "fatseq/sha256/%llx-%llx-%llx.%lx-%llx.%lx-%llx", (long long)about->st_ino,
                       (long long)about->st_size, (long long)about->st_mtime, about->st_mtim.tv_nsec,
                       (long long)about->st_ctime, about->st_ctim.tv_nsec, sample) == STATUS_OK &&
           path_in_user_cache(memo, name, &unimportant) == STATUS_OK;
}

enum status mapped_file_digest(struct mapped_file *file, struct digest *digest, struct error *error) {
    char memo[PATH_MAX];
    struct error unimportant;
    const bool has_memo = find_memo(file, memo);
    const bool known =
        has_memo && file_read_line(memo, digest->hex, sizeof digest->hex) && is_hex(digest->hex, SHA256_DIGITS);
    const bool at_rest = time(NULL) - file->about.st_ctime >= 2; // a write that began earlier may still be under way
    if (!known)
        TRY(digest_file(file->descriptor, file->path, digest, error));
    TRY(mapped_file_check(file, error));
    if (has_memo && !known && at_rest)
        (void)file_replace(memo, digest->hex, &unimportant); // without it, the next run hashes again
    (void)pthread_mutex_lock(&file->lock);
    file->digest = *digest;
    (void)pthread_mutex_unlock(&file->lock);
    return STATUS_OK;
}

void mapped_file_close(struct mapped_file *file) {
    if (!file)
        return;
    char *bytes = atomic_exchange(&file->bytes, NULL);
    if (bytes)
        (void)munmap(bytes, file->size); // cannot fail for a whole mapping
    if (file->descriptor >= 0)
        (void)close(file->descriptor); // only read
    file->taken = false;
}
