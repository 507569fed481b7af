// fatseq export
#include "pipelines/query/export.h"

#include "app/commands.h"
#include "app/console.h"

enum status command_export(const struct arguments *arguments, struct error *error) {
    const char *format = arguments->values[FLAG_FORMAT], *keys = arguments->values[FLAG_KEYS];
    const struct export_options options = {
        .path = arguments->values[FLAG_OUTPUT],
        .ids = arguments->values[FLAG_IDS],
        .column = arguments->values[FLAG_ID_COLUMN],
        .mean = arguments->values[FLAG_MEAN],
        .keys = keys     ? (enum keys)index_of(keys, KEYS_NAMES, KEYS_COUNT)
                : format ? KEYS_HEADER
                         : KEYS_ID,
        .as_esm = format,
        .one_layer = arguments->values[FLAG_LAYER],
        .one_kind = arguments->values[FLAG_POOL] || arguments->values[FLAG_PER_RESIDUE],
    };
    const struct collection_request request = flags_collection(arguments, true);
    const struct observer *observer;
    struct collection *collection;
    if (format && strcmp(format, "esm") != 0)
        return FAIL(error, STATUS_USAGE,
                    "export's only --format is esm; for the others, end -o in .npy, .tsv, .h5 or .safetensors");
    if (options.keys == KEYS_COUNT)
        return FAIL(error, STATUS_USAGE, "--keys is id, accession or header, not \"%s\"", keys);
    if (format && (!options.path || options.mean))
        return FAIL(error, STATUS_USAGE, "--format esm needs a folder in -o, and takes no --mean");
    if (!options.path)
        return FAIL(error, STATUS_USAGE, "name the file with -o, ending in .npy, .tsv, .h5 or .safetensors");
    if (options.column && !options.ids)
        return FAIL(error, STATUS_USAGE, "--id-column needs a table in --ids");
    if (options.mean && (!options.ids || request.per_residue))
        return FAIL(error, STATUS_USAGE,
                    "--mean gives one row for each name in --ids, so it needs that and no --per-residue");
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    TRY(collection_open(&request, observer, &collection, error));
    const enum status status = export_vectors(collection, &options, observer, error);
    collection_close(collection);
    return status;
}
