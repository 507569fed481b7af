// The cache of model files that Hugging Face's own tools use. Nothing here touches the network.
#pragma once

#include "base/system.h"
#include "io/file/digest.h"

// One commit of a repository. A model's files all come from one.
struct snapshot {
    const char *repo;               // OWNER/REPO
    char commit[SHA256_DIGITS + 1]; // empty while it is not known
};

// Whether `text` can be a commit's or a blob's name.
bool hub_is_id(const char *text);

// Where the first variable that is set leads, or else `usual` in Hugging Face's home folder. `older` may be NULL.
enum status hub_place(char path[PATH_MAX], const char *variable, const char *older, const char *usual,
                      struct error *error);

enum status hub_cache_folder(char folder[PATH_MAX], struct error *error);

// Where the file with this checksum is kept, and the lock of those who write it.
enum status hub_blob_paths(const char *repo, const char *checksum, char blob[PATH_MAX], char lock[PATH_MAX],
                           struct error *error);

// The commit that the main branch was last seen at, if any.
struct snapshot hub_main(const char *repo);
enum status hub_set_main(const struct snapshot *snapshot, struct error *error);

// Of the cached commits that `suits` accepts, the one that was last added to, if any.
struct snapshot hub_latest(const char *repo, bool (*suits)(const struct snapshot *, const void *), const void *context);

bool hub_find(const struct snapshot *snapshot, const char *file, char path[PATH_MAX]);

// Gives a blob its name in a snapshot.
enum status hub_add(const struct snapshot *snapshot, const char *file, const char *blob, struct error *error);

// Whether the commit is known to have no such file.
bool hub_lacks(const struct snapshot *snapshot, const char *file);
void hub_note_lack(const struct snapshot *snapshot, const char *file);

// The SHA-256 that a path from hub_find is filed under, if the cache tells it.
bool hub_checksum(const char *path, struct digest *checksum);
