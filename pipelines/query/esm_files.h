// A folder with a .pt file for each record, as esm-extract writes them.
#pragma once

#include "io/export/names.h"
#include "io/export/torch_writer.h"
#include "io/file/draft_folder.h"
#include "pipelines/query/collection.h"

// Starts zeroed, apart from the first four.
struct esm_files {
    const struct collection *collection;
    enum keys keys;
    bool one_layer, one_kind; // the collection's own; otherwise all that it has

    struct draft_folder folder; // for the caller to open and to publish
    struct torch_record record;
    struct text name;
};

enum status esm_files_add(struct esm_files *files, const struct entry *entry, struct error *error);
void esm_files_close(struct esm_files *files);
