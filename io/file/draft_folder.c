// The draft and its lock lie beside the final name.
#include "io/file/draft_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status failure(const char *path, struct error *error) {
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
}

static enum status refuse_taken(const char *path, struct error *error) {
    return FAIL(error, STATUS_USAGE, "%s is there and is not an empty folder, so it was left untouched«other name»",
                path);
}

static const char *next_name(DIR *folder) {
    const struct dirent *entry;
    while ((entry = readdir(folder)) && (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")))
        continue;
    return entry ? entry->d_name : NULL;
}

static bool is_empty_folder(const char *path) {
    DIR *folder = opendir(path);
    const bool is_empty = folder && !next_name(folder);
    if (folder)
        (void)closedir(folder); // only read
    return is_empty;
}

// A link in its place is not followed. What cannot be removed shows when the folder itself cannot be.
static bool remove_folder(const char *path) {
    const int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    for (const char *name; folder && (name = next_name(folder));)
        (void)unlinkat(descriptor, name, 0);
    if (descriptor >= 0)
        (void)(folder ? closedir(folder) : close(descriptor)); // only read
    return rmdir(path) == 0 || errno == ENOENT;
}

enum status draft_folder_open(struct draft_folder *draft, const char *path, struct error *error) {
    int length = (int)strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    TRY(path_format(draft->temporary, error, "%.*s", length, path));
    if (!realpath(draft->temporary, draft->path))
        TRY(path_format(draft->path, error, "%s", draft->temporary));
    else if (!is_empty_folder(draft->path))
        return refuse_taken(path, error);
    TRY(path_format(draft->temporary, error, "%s.fatseq-drafts", draft->path));
    TRY(path_format(draft->lock_path, error, "%s.fatseq-draft", draft->path));
    TRY(open_locked(draft->lock_path, true, false, &draft->lock, error));
    draft->is_locked = true;
    return remove_folder(draft->temporary) && mkdir(draft->temporary, 0777) == 0 ? STATUS_OK
                                                                                 : failure(draft->temporary, error);
}

// One sync of the file system is far quicker than one for each file.
enum status draft_folder_publish(struct draft_folder *draft, struct error *error) {
    if (syncfs(draft->lock) != 0)
        return failure(draft->path, error);
    if (rename(draft->temporary, draft->path) == 0)
        return sync_folder_of(draft->path, error);
    return errno == ENOTEMPTY || errno == EEXIST || errno == ENOTDIR ? refuse_taken(draft->path, error)
                                                                     : failure(draft->path, error);
}

void draft_folder_discard(struct draft_folder *draft) {
    if (!draft->is_locked)
        return;
    (void)remove_folder(draft->temporary); // otherwise the next run does
    (void)unlink(draft->lock_path);        // the same
    (void)close(draft->lock);              // nothing was written through it
    draft->is_locked = false;
}
