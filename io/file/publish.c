// Checks a destination, locks it, and renames.
#include "io/file/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_PATIENCE_SECONDS 1.0  // enough for a small file's writer to finish
enum { LOCKED_BYTE = 0x7fff0000 }; // SQLite never locks this one

const struct file_kind DATABASE_FILE = {"a database", NULL, NULL};

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool path_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && is_same(&first, &second);
}

bool path_leads_to(const char *path, int descriptor) {
    struct stat named, opened;
    return !stat(path, &named) && !fstat(descriptor, &opened) && is_same(&named, &opened);
}

static enum status cannot_write(const char *path, struct error *error) {
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
}

static enum status refuse_busy(const char *path, struct error *error) {
    return FAIL(error, STATUS_FAILED, "another fatseq is writing %s; wait for it«or other file»", path);
}

static struct flock writers_lock(void) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = LOCKED_BYTE, .l_len = 1};
}

// The holder of the lock may rename or remove the file, so the name is looked at again once the lock is ours.
enum status open_locked(const char *path, bool create, bool is_database, int *descriptor, struct error *error) {
    const int flags = O_RDWR | O_CLOEXEC | O_NONBLOCK | (create ? O_CREAT : 0) | (is_database ? 0 : O_NOFOLLOW);
    for (const double until = system_seconds() + LOCK_PATIENCE_SECONDS; system_seconds() < until; system_sleep(0.01)) {
        struct flock lock = writers_lock();
        *descriptor = open(path, flags, 0666);
        if (*descriptor < 0)
            return !create && errno == ENOENT ? STATUS_OK : cannot_write(path, error);
        const int cause = fcntl(*descriptor, F_OFD_SETLK, &lock) ? errno : 0;
        const bool has_no_locks = cause && cause != EAGAIN && cause != EACCES;
        if (has_no_locks ? !is_database : !cause && path_leads_to(path, *descriptor))
            return STATUS_OK;
        (void)close(*descriptor); // nothing was written
        *descriptor = -1;
        if (has_no_locks)
            return FAIL(error, STATUS_FAILED, "cannot lock %s: %s; write to a file system that has locks", path,
                        strerror(cause));
    }
    return refuse_busy(path, error);
}

static bool is_of_kind(const char *bytes, size_t count, const struct file_kind *kind) {
    return kind != &DATABASE_FILE && (!kind->start || !strncmp(bytes, kind->start, strlen(kind->start))) &&
           (!kind->mark || memmem(bytes, count, kind->mark, strlen(kind->mark)));
}

enum status destination_check(const struct destination *to, struct error *error) {
    struct stat about;
    if (!to->kind || stat(to->path, &about) != 0)
        return STATUS_OK;
    if (!S_ISREG(about.st_mode))
        return FAIL(error, STATUS_USAGE, "%s is there and is not a regular file«other name»", to->path);
    for (const char *const *input = to->inputs; input && *input; input++) {
        if (path_is_same_file(*input, to->path))
            return FAIL(error, STATUS_USAGE, "%s is an input of this command«other name»", to->path);
    }
    char start[16384] = "";
    struct flock lock = writers_lock();
    const int descriptor = open(to->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return cannot_write(to->path, error);
    const ssize_t count = read(descriptor, start, sizeof start - 1);
    // An empty file with a lock is a database that is being made.
    const bool is_busy =
        !count && to->kind != &DATABASE_FILE && !fcntl(descriptor, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
    (void)close(descriptor); // only read
    if (is_busy)
        return refuse_busy(to->path, error);
    if (count == 0 || (count > 0 && is_of_kind(start, count, to->kind)))
        return STATUS_OK;
    if (to->kind == &DATABASE_FILE)
        return FAIL(error, STATUS_USAGE, "%s is there already, and was left untouched«other file»", to->path);
    return FAIL(error, STATUS_USAGE, "%s is there and is not %s, so it was left untouched; delete it«or other name»",
                to->path, to->kind->noun);
}

enum status remove_journals(const char *database, struct error *error) {
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    char real[PATH_MAX], path[PATH_MAX];
    if (!realpath(database, real))
        return cannot_write(database, error);
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        TRY(path_format(path, error, "%s%s", real, suffixes[i]));
        if (unlink(path) != 0 && errno != ENOENT)
            return FAIL(error, STATUS_FAILED, "cannot remove %s, which an earlier database left: %s", path,
                        strerror(errno));
    }
    return sync_folder_of(real, error);
}

// A folder that cannot be read cannot be synced, and some file systems sync none.
enum status sync_folder_of(const char *path, struct error *error) {
    char folder[PATH_MAX];
    path_folder(path, folder);
    const int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == EACCES ? STATUS_OK : cannot_write(path, error);
    const enum status status = fsync(descriptor) != 0 && errno != EINVAL ? cannot_write(path, error) : STATUS_OK;
    (void)close(descriptor); // only read
    return status;
}

static enum status check_and_rename(const char *finished, const struct destination *to, struct error *error) {
    TRY(destination_check(to, error));
    if (to->kind == &DATABASE_FILE)
        TRY(remove_journals(to->path, error));
    return rename(finished, to->path) ? cannot_write(to->path, error) : sync_folder_of(to->path, error);
}

// A database's name is first claimed with an empty file under the writer's lock, so that no run can start there between
// the check and the rename.
enum status publish(const char *finished, const struct destination *to, struct error *error) {
    int claim = -1;
    struct stat about;
    if (to->kind == &DATABASE_FILE)
        TRY(open_locked(to->path, true, true, &claim, error));
    const enum status status = check_and_rename(finished, to, error);
    if (claim < 0)
        return status;
    if (path_leads_to(to->path, claim) && !fstat(claim, &about) && S_ISREG(about.st_mode) && !about.st_size)
        (void)unlink(to->path); // an empty file is in nobody's way
    (void)close(claim);         // never written
    return status;
}
