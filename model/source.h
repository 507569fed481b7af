// Finds a model's files by its short name, its Hub repository or its folder.
#pragma once

#include "base/observer.h"
#include "base/system.h"
#include "io/checkpoint/checkpoint.h"
#include "model/catalog.h"

struct model_source {
    char name[PATH_MAX]; // what finds it again from anywhere: a short name, a repository or an absolute path
    const struct catalog_entry *entry; // NULL for a model that is not in the catalog
    bool is_folder;
};

// Uses no network.
enum status source_find(const char *request, struct model_source *source, struct error *error);

bool source_has_weights(const struct model_source *source);

// The SHA-256 that the source's name promises for one of its files, or NULL.
const char *source_pinned_hash(const struct model_source *source, const char *file);

// Describes the model without its weights. Only a repository that is neither listed nor cached needs the network.
enum status source_describe(const struct model_source *source, const struct observer *observer,
                            struct model_description *description, struct error *error);

// Downloads what is missing, and opens all of it. The caller closes *checkpoint even after a failure.
enum status source_open(const struct model_source *source, const struct observer *observer,
                        struct model_description *description, struct vocabulary *vocabulary,
                        struct checkpoint **checkpoint, struct error *error);
