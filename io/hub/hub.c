// Asks the Hub about a file, and brings it in under a lock.
#include "io/hub/hub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <unistd.h>

#include "io/file/publish.h"
#include "io/hub/http.h"

bool hub_is_repo_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    const size_t owner = strspn(name, allowed);
    if (!owner || name[0] == '.' || name[owner] != '/' || strstr(name, "..") || strlen(name) > 200)
        return false;
    const char *repo = name + owner + 1;
    return *repo && *repo != '.' && !repo[strspn(repo, allowed)];
}

// Settings

static const char *either_variable(const char *name, const char *older) {
    return system_variable(name) ? system_variable(name) : system_variable(older);
}

static bool is_true(const char *value) {
    return value &&
           (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") || !strcasecmp(value, "on"));
}

// NULL if there is none to send.
static const char *find_token(char token[PATH_MAX]) {
    const char *given = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    char path[PATH_MAX];
    struct error unimportant;
    const bool found = given ? snprintf(token, PATH_MAX, "%s", given) < PATH_MAX
                             : hub_place(path, "HF_TOKEN_PATH", NULL, "token", &unimportant) == STATUS_OK &&
                                   file_read_line(path, token, PATH_MAX);
    if (!found || is_true(system_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return NULL;
    token += strspn(token, " \t\r\n");
    token[strcspn(token, " \t\r\n")] = 0;
    return *token ? token : NULL;
}

static const char *endpoint(void) {
    return system_variable("HF_ENDPOINT") ? system_variable("HF_ENDPOINT") : "https://huggingface.co";
}

// Blobs

// Closing *descriptor releases the lock.
static enum status lock_blob(const char *repo, const char *path, const struct observer *observer, int *descriptor,
                             struct error *error) {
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

// Leaves a partial file for the next attempt, unless it has proved wrong. *resumed_wrongly says that it was an earlier
// run's.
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

    bool matches;
    TRY(digest_matches(partial, metadata->etag, &matches, error));
    if (!matches) {
        *resumed_wrongly = unlink(partial) == 0 && resumed;
        return FAIL(error, STATUS_FAILED, "what arrived does not match its checksum");
    }
    return publish(partial, &(struct destination){.path = blob}, error);
}

static enum status store_file(const struct snapshot *snapshot, const char *file, const struct http_request *request,
                              const struct http_metadata *metadata, const char *blob, struct error *error) {
    char path[PATH_MAX];
    if (hub_find(snapshot, file, path)) // another process has brought it meanwhile
        return STATUS_OK;
    TRY(path_make_parents(blob, error));
    if (access(blob, F_OK) != 0) {
        bool again = false;
        const enum status status = download_blob(request, metadata, blob, &again, error);
        TRY(again ? download_blob(request, metadata, blob, &again, error) : status);
    }
    return hub_add(snapshot, file, blob, error);
}

static enum status store_locked(const struct snapshot *snapshot, const char *file, const struct http_request *request,
                                const struct http_metadata *metadata, struct error *error) {
    char blob[PATH_MAX], lock_path[PATH_MAX];
    if (hub_find(snapshot, file, blob))
        return STATUS_OK;
    TRY(hub_blob_paths(snapshot->repo, metadata->etag, blob, lock_path, error));
    int lock = -1;
    enum status status = lock_blob(snapshot->repo, lock_path, request->observer, &lock, error);
    if (status == STATUS_OK)
        status = store_file(snapshot, file, request, metadata, blob, error);
    if (lock >= 0)
        (void)close(lock); // never written
    return status;
}

// Requests

static enum status locate(char url[PATH_MAX], const char *repo, const char *revision, const char *file,
                          struct error *error) {
    int length = (int)strlen(endpoint());
    while (length && endpoint()[length - 1] == '/')
        length--;
    return path_format(url, error, "%.*s/%s/resolve/%s/%s", length, endpoint(), repo, revision, file);
}

// A mirror may know only the main branch. A refusal that names the commit comes from a server that knows it.
static enum status describe(const struct snapshot *snapshot, const struct http_request *request, char url[PATH_MAX],
                            struct http_metadata *metadata, struct error *error) {
    if (*snapshot->commit) {
        TRY(locate(url, snapshot->repo, snapshot->commit, request->label, error));
        const enum status status = http_describe(request, metadata, error);
        if (status != STATUS_FAILED || !metadata->refusal || metadata->refusal == 429 || *metadata->commit)
            return status;
    }
    TRY(locate(url, snapshot->repo, "main", request->label, error));
    return http_describe(request, metadata, error);
}

enum status hub_download(struct snapshot *snapshot, struct hub_request *request, struct error *error) {
    request->absent = false;
    if (is_true(either_variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")))
        return FAIL(error, STATUS_FAILED, "it is not in the cache, and %s is set",
                    system_variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE");
    char url[PATH_MAX], token[PATH_MAX];
    const struct http_request http = {url, find_token(token), request->file, request->observer};
    struct http_metadata metadata = {0};
    const enum status described = describe(snapshot, &http, url, &metadata, error);
    const bool same_commit = *snapshot->commit && !strcmp(metadata.commit, snapshot->commit);
    request->absent = metadata.refusal == 404;
    if (request->absent && same_commit)
        hub_note_lack(snapshot, request->file);
    TRY(described);
    if (!hub_is_id(metadata.commit) || !hub_is_id(metadata.etag) || metadata.size < 0)
        return FAIL(error, STATUS_FAILED, "%s did not give the file's commit, checksum and size", endpoint());
    if (!same_commit && !request->any_commit)
        return FAIL(error, STATUS_FAILED,
                    "%s no longer has commit %.12s, which the other files are from (delete them from the cache)",
                    endpoint(), snapshot->commit);
    if (request->sha256 && strcmp(metadata.etag, request->sha256) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s has another file under that name", endpoint());

    // Asking for a commit says nothing about the main branch, but other tools find nothing offline without one.
    const bool moves_main = !*snapshot->commit || !*hub_main(snapshot->repo).commit;
    memcpy(snapshot->commit, metadata.commit, sizeof snapshot->commit);
    TRY(store_locked(snapshot, request->file, &http, &metadata, error));
    return moves_main && strcmp(hub_main(snapshot->repo).commit, snapshot->commit) != 0 ? hub_set_main(snapshot, error)
                                                                                        : STATUS_OK;
}
