// For LD_PRELOAD. Of the calls that change, sync or close a file whose path has FAILING_PATH in it, the FAILING_CALLth
// fails. FAILING_WAY may be "onwards", for all later ones to fail too, or "kill", for the process to be killed there.
// FAILING_ONLY names one kind of call to count, such as "sync".
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static bool fails_at(const char *call, const char *path) {
    static atomic_long calls;
    const char *failing = getenv("FAILING_CALL"), *place = getenv("FAILING_PATH"), *way = getenv("FAILING_WAY");
    const char *only = getenv("FAILING_ONLY");
    if (!failing || !place || !strstr(path, place) || (only && strcmp(only, call) != 0))
        return false;
    const long past = ++calls - strtol(failing, NULL, 10);
    if (past < 0 || (past > 0 && !way))
        return false;
    (void)fprintf(stderr, "made to fail: %s %s\n", call, path);
    if (way && !strcmp(way, "kill"))
        (void)raise(SIGKILL);
    return true;
}

static bool fails(const char *call, int descriptor) {
    char link[64], path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const bool only_read = !strcmp(call, "close") && (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
    return !only_read && readlink(link, path, sizeof path - 1) >= 0 && fails_at(call, path);
}

static int failure(void) {
    errno = EIO;
    return -1;
}

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
ssize_t write(int descriptor, const void *bytes, size_t count) {
    return fails("write", descriptor) ? failure() : REAL(write)(descriptor, bytes, count);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t at) {
    return fails("write", descriptor) ? failure() : REAL(pwrite)(descriptor, bytes, count, at);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off64_t at) {
    return fails("write", descriptor) ? failure() : REAL(pwrite64)(descriptor, bytes, count, at);
}

int ftruncate64(int descriptor, off64_t size) {
    return fails("truncate", descriptor) ? failure() : REAL(ftruncate64)(descriptor, size);
}

int fflush(FILE *file) {
    return file && fails("write", fileno(file)) ? failure() : REAL(fflush)(file);
}

int fsync(int descriptor) {
    return fails("sync", descriptor) ? failure() : REAL(fsync)(descriptor);
}

int fdatasync(int descriptor) {
    return fails("sync", descriptor) ? failure() : REAL(fdatasync)(descriptor);
}

int syncfs(int descriptor) {
    return fails("sync", descriptor) ? failure() : REAL(syncfs)(descriptor);
}

int rename(const char *from, const char *to) {
    return fails_at("rename", to) ? failure() : REAL(rename)(from, to);
}

int close(int descriptor) {
    const bool failed = fails("close", descriptor);
    const int closed = REAL(close)(descriptor);
    return failed ? failure() : closed;
}

int fclose(FILE *file) {
    const bool failed = fails("close", fileno(file));
    const int closed = REAL(fclose)(file);
    return failed ? failure() : closed;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
