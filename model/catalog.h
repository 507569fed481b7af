// The models that have short names.
#ifndef FATSEQ_MODEL_CATALOG_H
#define FATSEQ_MODEL_CATALOG_H

#include "model/description.h"

#define DEFAULT_MODEL "esm2-650m"
#define USUAL_DNA_MODEL "nt-v2-100m"

struct catalog_entry {
    const char *name, *repo, *licence;
    struct model_description description; // a config.json that is at hand takes its place

    // Only for weights that have been measured
    const char *commit, *sha256; // where model.safetensors is downloaded from, and its hash
    int fp8_error_percent;       // of the per-residue matrix; see docs/numerics.md
};

extern const struct catalog_entry CATALOG[];
extern const int CATALOG_SIZE;

// About how large the download is.
double catalog_bytes(const struct catalog_entry *entry);

// The smallest model for an alphabet.
const struct catalog_entry *catalog_smallest(const struct alphabet *alphabet);

#endif
