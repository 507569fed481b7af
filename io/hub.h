// Model files from the Hugging Face Hub, kept in the cache that its own tools use.
#ifndef FATSEQ_IO_HUB_H
#define FATSEQ_IO_HUB_H

#include "base/observer.h"
#include "base/system.h"

// Whether `name` has the form OWNER/REPO.
bool hub_is_repo_name(const char *name);

// Whether the cache has this file of the repository's main branch. It uses no network.
bool hub_find(const char *repo, const char *file, char path[PATH_MAX]);

// Downloads a file of the main branch, checks it against the Hub's checksum, and only then puts it in the cache. Any
// number of processes may do so at once. *absent says whether it failed because the Hub has no such file.
enum status hub_download(const char *repo, const char *file, const struct observer *observer, bool *absent,
                         struct error *error);

#endif
