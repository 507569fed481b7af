// Writes beside the final name. A draft's name follows from that alone, so the next run finds what a killed one left.
#include "io/file/draft.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static enum status failure(const struct draft *draft, struct error *error) {
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", draft->path, strerror(errno));
}

// The stream has a descriptor of its own, so that it can be closed and checked while the lock stays.
enum status draft_open(struct draft *draft, struct destination to, struct error *error) {
    TRY(destination_check(&to, error));
    TRY(path_format(draft->path, error, "%s", to.path));
    TRY(path_format(draft->temporary, error, "%s.fatseq-draft", to.path));
    TRY(open_locked(draft->temporary, true, false, &draft->lock, error));
    draft->is_locked = true;
    draft->to = to;
    draft->to.path = draft->path;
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
    return publish(draft->temporary, &draft->to, error);
}

void draft_discard(struct draft *draft) {
    if (draft->file)
        (void)fclose(draft->file); // it is being thrown away
    if (draft->is_locked && path_leads_to(draft->temporary, draft->lock))
        (void)unlink(draft->temporary); // otherwise the next run takes it over
    if (draft->is_locked)
        (void)close(draft->lock); // nothing was written through it
    draft->file = NULL;
    draft->is_locked = false;
}

static enum status write_whole(struct draft *draft, const char *path, const char *text, struct error *error) {
    TRY(path_make_parents(path, error));
    TRY(draft_open(draft, (struct destination){.path = path}, error));
    draft_write(draft, text, strlen(text));
    TRY(draft_close(draft, error));
    return draft_publish(draft, error);
}

enum status file_replace(const char *path, const char *text, struct error *error) {
    struct draft draft = {0};
    const enum status status = write_whole(&draft, path, text, error);
    draft_discard(&draft);
    return status;
}
