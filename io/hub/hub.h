// Downloads model files from the Hugging Face Hub into its cache.
#pragma once

#include "base/observer.h"
#include "io/hub/cache.h"

// Whether `name` has the form OWNER/REPO.
bool hub_is_repo_name(const char *name);

struct hub_request {
    const char *file;
    const char *sha256; // that the file must have, or NULL
    bool any_commit;    // whatever the server has will do, and becomes the snapshot's commit
    const struct observer *observer;
    bool absent; // set if it failed because there is no such file
};

// Downloads a file of the snapshot, or of the main branch if that has no commit yet. The file is checked against the
// Hub's checksum, and only then put in the cache. Any number of processes may do so at once.
enum status hub_download(struct snapshot *snapshot, struct hub_request *request, struct error *error);
