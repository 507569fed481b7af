// A folder of files that appears under its name only once it is whole. It takes the place of an empty folder alone.
#pragma once

#include "io/file/publish.h"

// Starts zeroed. The caller puts plain files into `temporary`, whose names do not start with a dot.
struct draft_folder {
    char path[PATH_MAX], temporary[PATH_MAX], lock_path[PATH_MAX];
    int lock;
    bool is_locked;
};

// Empties the draft that a killed run left.
enum status draft_folder_open(struct draft_folder *draft, const char *path, struct error *error);

// Gets all its files onto the disk first.
enum status draft_folder_publish(struct draft_folder *draft, struct error *error);

// Removes it, unless it has been published, and releases its lock.
void draft_folder_discard(struct draft_folder *draft);
