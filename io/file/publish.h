// The one way by which a finished file gets its name, and the lock of whoever writes a file.
#pragma once

#include <stddef.h>

#include "base/system.h"

// How a file that fatseq wrote is recognised by its first bytes.
struct file_kind {
    const char *noun;  // "a NumPy matrix"
    const char *start; // what it starts with; may be NULL
    const char *mark;  // what it has soon after; may be NULL
};

// A database never takes the place of another file, unless that is empty.
extern const struct file_kind DATABASE_FILE;

struct destination {
    const char *path;
    const struct file_kind *kind; // NULL for a file whose name fatseq chose, which replaces whatever has that name
    const char *const *inputs;    // the files that the command reads, ending in NULL; may be NULL
};

// Refuses a place that holds an input or a file of another kind.
enum status destination_check(const struct destination *to, struct error *error);

// Moves a file that is whole and synced to its destination, and syncs the folder. The caller holds the file's lock.
enum status publish(const char *finished, const struct destination *to, struct error *error);

// Opens a file for writing, and takes a lock that lasts until the descriptor is closed. Without `create`, *descriptor
// is -1 if there is no such file. A database needs the lock; other files go without where the file system has none.
enum status open_locked(const char *path, bool create, bool is_database, int *descriptor, struct error *error);

// Removes the journals that an earlier database of this name left, which SQLite would apply to a new one.
enum status remove_journals(const char *database, struct error *error);

enum status sync_folder_of(const char *path, struct error *error);

// Whether both name one file that is there.
bool path_is_same_file(const char *a, const char *b);

// Whether the name still leads to the open file.
bool path_leads_to(const char *path, int descriptor);
