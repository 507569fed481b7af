// The cache has a folder for each repository, which holds
//
//     blobs/CHECKSUM             the files, or links into a store that repositories share, under other hashes
//     snapshots/COMMIT/NAME      links to the blobs
//     .no_exist/COMMIT/NAME      empty marks for files that a commit does not have
//     refs/main                  a commit
#include "io/hub/cache.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "io/file/draft.h"

bool hub_is_id(const char *text) {
    return is_hex(text, SHA1_DIGITS) || is_hex(text, SHA256_DIGITS);
}

enum status hub_place(char path[PATH_MAX], const char *variable, const char *older, const char *usual,
                      struct error *error) {
    const char *given = system_variable(variable), *home = system_variable("HF_HOME");
    char standard[PATH_MAX];
    given = given || !older ? given : system_variable(older);
    if (!given)
        TRY(home ? path_format(standard, error, "%s/%s", home, usual)
                 : path_in_user_cache(standard, phrase_format("huggingface/%s", usual).text, error));
    return path_expand(given ? given : standard, path, error);
}

enum status hub_cache_folder(char folder[PATH_MAX], struct error *error) {
    return hub_place(folder, "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "hub", error);
}

// `area` is "" for the repository's files, or ".locks/" for its locks.
static enum status repo_folder(char folder[PATH_MAX], const char *area, const char *repo, struct error *error) {
    char cache[PATH_MAX];
    const int owner = (int)strcspn(repo, "/");
    TRY(hub_cache_folder(cache, error));
    return path_format(folder, error, "%s/%smodels--%.*s--%s", cache, area, owner, repo, repo + owner + 1);
}

static enum status in_repo(char path[PATH_MAX], const char *repo, const char *part, const char *name,
                           struct error *error) {
    char folder[PATH_MAX];
    TRY(repo_folder(folder, "", repo, error));
    return path_format(path, error, "%s/%s/%s", folder, part, name);
}

static enum status in_commit(char path[PATH_MAX], const struct snapshot *snapshot, const char *part, const char *file,
                             struct error *error) {
    return in_repo(path, snapshot->repo, phrase_format("%s/%s", part, snapshot->commit).text, file, error);
}

enum status hub_blob_paths(const char *repo, const char *checksum, char blob[PATH_MAX], char lock[PATH_MAX],
                           struct error *error) {
    char folder[PATH_MAX];
    TRY(repo_folder(folder, ".locks/", repo, error));
    TRY(path_format(lock, error, "%s/%s.lock", folder, checksum));
    return in_repo(blob, repo, "blobs", checksum, error);
}

// Commits

struct snapshot hub_main(const char *repo) {
    struct snapshot found = {repo, ""};
    char path[PATH_MAX];
    struct error unimportant;
    if (in_repo(path, repo, "refs", "main", &unimportant) != STATUS_OK ||
        !file_read_line(path, found.commit, sizeof found.commit) || !hub_is_id(found.commit))
        found.commit[0] = 0;
    return found;
}

enum status hub_set_main(const struct snapshot *snapshot, struct error *error) {
    char path[PATH_MAX];
    TRY(in_repo(path, snapshot->repo, "refs", "main", error));
    return file_replace(path, snapshot->commit, error);
}

struct snapshot hub_latest(const char *repo, bool (*suits)(const struct snapshot *, const void *),
                           const void *context) {
    struct snapshot best = {repo, ""}, other = best;
    char path[PATH_MAX];
    struct error unimportant;
    struct stat about;
    time_t latest = 0;
    DIR *folder = in_repo(path, repo, "snapshots", "", &unimportant) == STATUS_OK ? opendir(path) : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!hub_is_id(entry->d_name) || fstatat(dirfd(folder), entry->d_name, &about, 0) != 0)
            continue;
        memcpy(other.commit, entry->d_name, strlen(entry->d_name) + 1);
        const bool is_later =
            about.st_mtime == latest ? strcmp(other.commit, best.commit) > 0 : about.st_mtime > latest;
        if (is_later && suits(&other, context))
            best = other, latest = about.st_mtime;
    }
    if (folder)
        (void)closedir(folder); // only read
    return best;
}

// Files

static bool exists(char path[PATH_MAX], const struct snapshot *snapshot, const char *part, const char *file) {
    struct error unimportant;
    return *snapshot->commit && in_commit(path, snapshot, part, file, &unimportant) == STATUS_OK && !access(path, F_OK);
}

bool hub_find(const struct snapshot *snapshot, const char *file, char path[PATH_MAX]) {
    return exists(path, snapshot, "snapshots", file);
}

enum status hub_add(const struct snapshot *snapshot, const char *file, const char *blob, struct error *error) {
    char path[PATH_MAX];
    if (hub_find(snapshot, file, path))
        return STATUS_OK;
    TRY(in_commit(path, snapshot, "snapshots", file, error));
    TRY(path_make_parents(path, error));
    (void)unlink(path); // at most a link that leads nowhere
    if (symlink(phrase_format("../../blobs%s", strrchr(blob, '/')).text, path) != 0 && errno != EEXIST &&
        rename(blob, path) != 0) // some file systems have no links
        return FAIL(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
    return STATUS_OK;
}

bool hub_lacks(const struct snapshot *snapshot, const char *file) {
    char path[PATH_MAX];
    return exists(path, snapshot, ".no_exist", file);
}

void hub_note_lack(const struct snapshot *snapshot, const char *file) {
    char path[PATH_MAX];
    struct error unimportant;
    if (in_commit(path, snapshot, ".no_exist", file, &unimportant) == STATUS_OK)
        (void)file_replace(path, "", &unimportant); // without the mark, the next run asks again
}

// Only the first link names the checksum.
bool hub_checksum(const char *path, struct digest *checksum) {
    char target[PATH_MAX] = "";
    const ssize_t tail = strlen("/blobs/") + SHA256_DIGITS, length = readlink(path, target, sizeof target - 1);
    if (length < tail || strncmp(target + length - tail, "/blobs/", strlen("/blobs/")) != 0)
        return false;
    memcpy(checksum->hex, target + length - SHA256_DIGITS, sizeof checksum->hex);
    return is_hex(checksum->hex, SHA256_DIGITS);
}
