// Peeks into a file by position, and into a pipe by copying it.
#include "io/text/lookahead.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

enum { LARGEST_COPY = 1 << 30 };

static enum status counted(ssize_t result, int64_t *position, size_t *count, struct error *error) {
    *count = result < 0 ? 0 : result;
    *position += (int64_t)*count;
    return result < 0 ? FAIL(error, STATUS_BAD_INPUT, "%s", strerror(errno)) : STATUS_OK;
}

enum status lookahead_open(struct lookahead *input, const char *path, struct error *error) {
    struct stat about;
    *input = (struct lookahead){.copy = -1};
    input->descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    if (input->descriptor < 0 || fstat(input->descriptor, &about) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s", strerror(errno));
    input->origin = S_ISREG(about.st_mode) ? lseek(input->descriptor, 0, SEEK_CUR) : -1;
    return STATUS_OK;
}

enum status lookahead_read(struct lookahead *input, unsigned char *bytes, size_t size, size_t *count,
                           struct error *error) {
    const int64_t waiting = input->copy_end - input->taken;
    return counted(waiting > 0 ? pread(input->copy, bytes, (int64_t)size < waiting ? size : (size_t)waiting,
                                       input->taken - input->copy_start)
                               : TEMP_FAILURE_RETRY(read(input->descriptor, bytes, size)),
                   &input->taken, count, error);
}

void lookahead_begin(struct lookahead *input) {
    input->peeked = input->taken;
    input->is_full = false;
    if (input->copy_end <= input->taken)
        input->copy_start = input->copy_end = input->taken;
}

// Room is made before the pipe is read, since what it has given cannot be put back.
static bool make_room(struct lookahead *input, size_t size) {
    char name[PATH_MAX];
    struct error unimportant;
    const int64_t used = input->copy_end - input->copy_start;
    if (input->copy < 0 && path_format(name, &unimportant, "%s/fatseq-XXXXXX", temporary_folder()) == STATUS_OK &&
        (input->copy = mkostemp(name, O_CLOEXEC)) >= 0)
        (void)unlink(name); // at worst it is left behind
    return input->copy >= 0 && used < LARGEST_COPY && posix_fallocate(input->copy, used, (off_t)size) == 0;
}

enum status lookahead_peek(struct lookahead *input, unsigned char *bytes, size_t size, size_t *count,
                           struct error *error) {
    const int64_t waiting = input->copy_end - input->peeked, place = input->peeked - input->copy_start;
    if (input->origin >= 0)
        return counted(pread(input->descriptor, bytes, size, input->origin + input->peeked), &input->peeked, count,
                       error);
    if (waiting > 0)
        return counted(pread(input->copy, bytes, (int64_t)size < waiting ? size : (size_t)waiting, place),
                       &input->peeked, count, error);
    input->is_full = !make_room(input, size);
    TRY(counted(input->is_full ? 0 : TEMP_FAILURE_RETRY(read(input->descriptor, bytes, size)), &input->peeked, count,
                error));
    input->copy_end = input->peeked;
    return !*count || pwrite(input->copy, bytes, *count, place) == (ssize_t)*count
               ? STATUS_OK
               : FAIL(error, STATUS_FAILED, "cannot keep a copy of the pipe in %s; set TMPDIR", temporary_folder());
}

bool lookahead_is_full(const struct lookahead *input) {
    return input->is_full;
}

void lookahead_close(struct lookahead *input) {
    if (input->descriptor >= 0)
        (void)close(input->descriptor); // only read
    if (input->copy >= 0)
        (void)close(input->copy); // it is being thrown away
}
