// Writes a database's vectors to a file for other programs.
#pragma once

#include "io/export/names.h"
#include "pipelines/query/collection.h"

struct export_options {
    const char *path;
    const char *ids;    // a file of names; NULL for all records
    const char *column; // of that file; NULL to find it
    bool mean;
    enum keys keys;
    bool as_esm;              // `path` is a folder for esm-extract's files
    bool one_layer, one_kind; // the user has chosen them, so those files get no others
};

enum status export_vectors(const struct collection *collection, const struct export_options *options,
                           const struct observer *observer, struct error *error);
