// Finds a model by its short name, its Hub repository or its folder.
#ifndef FATSEQ_MODEL_CATALOG_H
#define FATSEQ_MODEL_CATALOG_H

#include "base/observer.h"
#include "base/system.h"
#include "model/description.h"

#define DEFAULT_MODEL "esm2-650m"

struct catalog_entry {
    const char *name, *repo, *licence;
    const char *sha256; // of the weights
    int64_t bytes;
    int fp8_error_percent; // of the per-residue matrix; see docs/numerics.md
    struct model_description description;
};

extern const struct catalog_entry CATALOG[];
extern const int CATALOG_SIZE;

struct model_source {
    char name[PATH_MAX]; // what finds it again from anywhere: a short name, a repository or an absolute path
    const struct catalog_entry *entry; // NULL for a model that is not in the catalog
    bool is_folder;
};

// Uses no network.
enum status source_find(const char *request, struct model_source *source, struct error *error);

bool source_has_weights(const struct model_source *source);

// Describes the model without its weights. Only a repository that is neither listed nor cached needs the network.
enum status source_describe(const struct model_source *source, const struct observer *observer,
                            struct model_description *description, struct error *error);

// Gives the paths of the model's two files, and downloads those that are missing.
enum status source_fetch(const struct model_source *source, const struct observer *observer, char config[PATH_MAX],
                         char weights[PATH_MAX], struct error *error);

#endif
