// For LD_PRELOAD. Of the calls that write, sync or close a file in a folder X.shards, the FAILING_CALLth fails.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static bool fails(int descriptor) {
    static long calls;
    char link[64], path[PATH_MAX] = "";
    const char *failing = getenv("FAILING_CALL");
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (!failing || readlink(link, path, sizeof path - 1) < 0 || !strstr(path, ".shards/") ||
        (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY || strstr(path, ".shards/lock") ||
        ++calls != strtol(failing, NULL, 10))
        return false;
    (void)fputs("made to fail\n", stderr);
    return true;
}

static int failure(void) {
    errno = EIO;
    return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
ssize_t write(int descriptor, const void *bytes, size_t count) {
    return fails(descriptor) ? failure() : REAL(write)(descriptor, bytes, count);
}

int fsync(int descriptor) {
    return fails(descriptor) ? failure() : REAL(fsync)(descriptor);
}

int close(int descriptor) {
    const bool failed = fails(descriptor);
    const int closed = REAL(close)(descriptor);
    return failed ? failure() : closed;
}

int fclose(FILE *file) {
    const bool failed = fails(fileno(file));
    const int closed = REAL(fclose)(file);
    return failed ? failure() : closed;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
