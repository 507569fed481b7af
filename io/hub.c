// The cache has a folder for each repository, which holds
//
//     blobs/CHECKSUM             the files
//     snapshots/COMMIT/NAME      links to them
//     refs/main                  the commit
#include "io/hub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "io/digest.h"
#include "io/http.h"

bool hub_is_repo_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    const size_t owner = strspn(name, allowed);
    if (!owner || name[0] == '.' || name[owner] != '/' || strstr(name, "..") || strlen(name) > 200)
        return false;
    const char *repo = name + owner + 1;
    return *repo && *repo != '.' && !repo[strspn(repo, allowed)];
}

static enum status in_home(char path[PATH_MAX], const char *name, struct error *error) {
    const char *home = system_variable("HF_HOME");
    return home ? path_format(path, error, "%s/%s", home, name)
                : path_in_user_cache(path, phrase_format("huggingface/%s", name).text, error);
}

// `area` is "" for the repository's files, or ".locks/" for its locks.
static enum status repo_folder(char folder[PATH_MAX], const char *area, const char *repo, struct error *error) {
    char standard[PATH_MAX];
    const char *cache = system_variable("HF_HUB_CACHE");
    if (!cache)
        TRY(in_home(standard, "hub", error));
    const int owner = (int)strcspn(repo, "/");
    return path_format(folder, error, "%s/%smodels--%.*s--%s", cache ? cache : standard, area, owner, repo,
                       repo + owner + 1);
}

bool hub_find(const char *repo, const char *file, char path[PATH_MAX]) {
    char folder[PATH_MAX], commit[GIT_DIGITS + 1];
    struct error unimportant;
    return repo_folder(folder, "", repo, &unimportant) == STATUS_OK &&
           path_format(path, &unimportant, "%s/refs/main", folder) == STATUS_OK &&
           file_read_line(path, commit, sizeof commit) && is_hex(commit, GIT_DIGITS) &&
           path_format(path, &unimportant, "%s/snapshots/%s/%s", folder, commit, file) == STATUS_OK &&
           access(path, F_OK) == 0;
}

static bool is_offline(void) {
    const char *value = system_variable("HF_HUB_OFFLINE");
    return value &&
           (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") || !strcasecmp(value, "on"));
}

// Closing *descriptor releases the lock.
static enum status lock_blob(const char *repo, const char *etag, const struct observer *observer, int *descriptor,
                             struct error *error) {
    char folder[PATH_MAX], path[PATH_MAX];
    TRY(repo_folder(folder, ".locks/", repo, error));
    TRY(path_format(path, error, "%s/%s.lock", folder, etag));
    TRY(path_make_parents(path, error));
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    for (int waits = 0; *descriptor < 0 || flock(*descriptor, LOCK_EX | LOCK_NB) != 0; waits++) {
        if (errno == ENOSYS || errno == ENOLCK)
            break; // a file system without locks; the checksum still keeps a mixed-up file out
        if (errno != EWOULDBLOCK)
            return FAIL(error, STATUS_FAILED, "cannot lock %s: %s", path, strerror(errno));
        if (observer->stop_requested())
            return FAIL(error, STATUS_STOPPED, "stopped");
        if (waits == 10)
            observer->note("waiting for another process that is downloading %s", repo);
        system_sleep(0.1);
    }
    return STATUS_OK;
}

// Leaves a partial file for the next attempt, unless it has proved wrong. *resumed says whether there was one.
static enum status download_blob(const struct http_request *request, const struct http_metadata *metadata,
                                 const char *blob, bool *resumed_wrongly, struct error *error) {
    char partial[PATH_MAX];
    TRY(path_format(partial, error, "%s.incomplete", blob));
    const bool resumed = access(partial, F_OK) == 0;
    const int descriptor = open(partial, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return FAIL(error, STATUS_FAILED, "cannot write %s: %s", partial, strerror(errno));
    const enum status status = http_download(request, descriptor, metadata->size, error);
    const bool synced = fsync(descriptor) == 0, closed = close(descriptor) == 0;
    TRY(status);
    if (!synced || !closed)
        return FAIL(error, STATUS_FAILED, "cannot write %s: %s", partial, strerror(errno));

    struct digest digest;
    TRY(digest_file(partial, is_hex(metadata->etag, GIT_DIGITS), &digest, error));
    if (strcmp(digest.hex, metadata->etag) != 0) {
        *resumed_wrongly = unlink(partial) == 0 && resumed;
        return FAIL(error, STATUS_FAILED, "what arrived does not match its checksum");
    }
    return rename(partial, blob) ? FAIL(error, STATUS_FAILED, "cannot write %s: %s", blob, strerror(errno)) : STATUS_OK;
}

static enum status store_file(const char *repo, const char *file, const struct http_request *request,
                              const struct http_metadata *metadata, struct error *error) {
    char folder[PATH_MAX], blob[PATH_MAX], target[PATH_MAX], path[PATH_MAX];
    TRY(repo_folder(folder, "", repo, error));
    TRY(path_format(blob, error, "%s/blobs/%s", folder, metadata->etag));
    TRY(path_make_parents(blob, error));
    if (access(blob, F_OK) != 0) {
        bool again = false;
        const enum status status = download_blob(request, metadata, blob, &again, error);
        TRY(again ? download_blob(request, metadata, blob, &again, error) : status);
    }

    TRY(path_format(target, error, "../../blobs/%s", metadata->etag));
    TRY(path_format(path, error, "%s/snapshots/%s/%s", folder, metadata->commit, file));
    TRY(path_make_parents(path, error));
    if (symlink(target, path) != 0 && errno != EEXIST && rename(blob, path) != 0) // some file systems have no links
        return FAIL(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
    TRY(path_format(path, error, "%s/refs/main", folder));
    return file_replace(path, metadata->commit, error);
}

enum status hub_download(const char *repo, const char *file, const struct observer *observer, bool *absent,
                         struct error *error) {
    *absent = false;
    if (is_offline())
        return FAIL(error, STATUS_FAILED, "it is not in the cache, and HF_HUB_OFFLINE is set");
    const char *endpoint = system_variable("HF_ENDPOINT");
    endpoint = endpoint ? endpoint : "https://huggingface.co";
    char url[PATH_MAX], path[PATH_MAX], saved_token[1024];
    const int length = (int)strlen(endpoint) - (endpoint[strlen(endpoint) - 1] == '/');
    TRY(path_format(url, error, "%.*s/%s/resolve/main/%s", length, endpoint, repo, file));
    struct http_request request = {url, system_variable("HF_TOKEN"), file, observer};
    if (!request.token && in_home(path, "token", error) == STATUS_OK &&
        file_read_line(path, saved_token, sizeof saved_token) && *saved_token)
        request.token = saved_token;

    struct http_metadata metadata;
    const enum status described = http_describe(&request, &metadata, error);
    *absent = metadata.absent;
    TRY(described);
    if (!is_hex(metadata.commit, GIT_DIGITS) || metadata.size < 0 ||
        !(is_hex(metadata.etag, GIT_DIGITS) || is_hex(metadata.etag, SHA256_DIGITS)))
        return FAIL(error, STATUS_FAILED, "%s did not give the file's commit, checksum and size", endpoint);

    int lock = -1;
    enum status status = lock_blob(repo, metadata.etag, observer, &lock, error);
    if (status == STATUS_OK)
        status = store_file(repo, file, &request, &metadata, error);
    if (lock >= 0)
        (void)close(lock); // never written
    return status;
}
