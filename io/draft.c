// Writes beside the final name, and renames.
#include "io/draft.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static enum status failure(const struct draft *draft, struct error *error) {
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", draft->path, strerror(errno));
}

enum status draft_open(struct draft *draft, const char *path, struct error *error) {
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return FAIL(error, STATUS_USAGE, "%s is there and is not a regular file; choose another name with -o", path);
    TRY(path_format(draft->path, error, "%s", path));
    TRY(path_format(draft->temporary, error, "%s.%ld.tmp", path, (long)getpid()));
    draft->file = fopen(draft->temporary, "we");
    return draft->file ? STATUS_OK : failure(draft, error);
}

void draft_write(struct draft *draft, const void *bytes, size_t count) {
    (void)fwrite(bytes, 1, count, draft->file); // the stream remembers a failure
}

enum status draft_check(const struct draft *draft, struct error *error) {
    return ferror(draft->file) ? failure(draft, error) : STATUS_OK;
}

enum status draft_close(struct draft *draft, struct error *error) {
    if (fflush(draft->file) != 0 || ferror(draft->file) || fsync(fileno(draft->file)) != 0)
        return failure(draft, error);
    const int closed = fclose(draft->file);
    draft->file = NULL;
    return closed == 0 ? STATUS_OK : failure(draft, error);
}

enum status draft_publish(struct draft *draft, struct error *error) {
    if (rename(draft->temporary, draft->path) != 0)
        return failure(draft, error);
    draft->temporary[0] = 0;
    return STATUS_OK;
}

void draft_discard(struct draft *draft) {
    if (draft->file)
        (void)fclose(draft->file); // it is being thrown away
    if (*draft->temporary)
        (void)unlink(draft->temporary); // it may never have been made
    draft->file = NULL;
}
