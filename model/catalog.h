// The models that have short names.
#pragma once

#include "model/description.h"

#define DEFAULT_MODEL "esm2-650m"
#define USUAL_DNA_MODEL "nt-v2-100m"

struct catalog_entry {
    const char *name, *repo, *licence;
    struct model_description description; // a config.json that is at hand takes its place

    // Only for weights that have been measured
    const char *commit, *sha256; // where model.safetensors is downloaded from, and its hash
    int fp8_error_percent;       // of the per-residue matrix; see docs/numerics.md
    int32_t full_limit;          // the length at which full attention falls behind windows; see docs/long.md
};

extern const struct catalog_entry CATALOG[];
extern const int CATALOG_SIZE;

// About how large the download is.
double catalog_bytes(const struct catalog_entry *entry);

// The length past which full attention gives poor results: as measured, or else twice the trained length `span`. It
// goes by shape, so that the same weights get the same rule under any name, and so does a fine-tuned copy.
int32_t catalog_full_limit(const char *family, int32_t layers, int32_t width, int32_t span);

// The smallest model for an alphabet.
const struct catalog_entry *catalog_smallest(const struct alphabet *alphabet);
