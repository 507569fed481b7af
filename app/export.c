// fatseq export
#include "pipelines/query/export.h"

#include "app/commands.h"
#include "app/console.h"

enum status command_export(const struct arguments *arguments, struct error *error) {
    const struct export_options options = {arguments->values[FLAG_OUTPUT], arguments->values[FLAG_IDS],
                                           arguments->values[FLAG_ID_COLUMN], arguments->values[FLAG_MEAN]};
    const struct collection_request request = flags_collection(arguments, true);
    const struct observer *observer;
    struct collection *collection;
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
