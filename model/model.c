// Opens, verifies and closes a model.
#include "model/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum status model_open(const struct model_source *source, const struct observer *observer, struct model **opened,
                       struct error *error) {
    struct model *model = calloc(1, sizeof *model);
    if (!model)
        return FAIL_NO_MEMORY(error);
    model->source = *source;
    enum status status =
        source_open(source, observer, &model->description, &model->vocabulary, &model->checkpoint, error);
    if (status == STATUS_OK)
        status = model_find_tensors(model, error);
    if (status == STATUS_OK)
        *opened = model;
    else
        model_close(model);
    return status;
}

// A file in the Hub's cache is named after its hash.
static enum status verify_file(const struct model_source *source, const char *path, struct digest *digest,
                               struct error *error) {
    char blob[PATH_MAX];
    TRY(digest_file_once(path, digest, error));
    if (source->is_folder || !realpath(path, blob))
        return STATUS_OK;
    const bool pinned = source->entry && source->entry->sha256 && strstr(strrchr(path, '/'), "/model.safetensors");
    const char *expected = pinned ? source->entry->sha256 : strrchr(blob, '/') + 1;
    if (is_hex(expected, SHA256_DIGITS) && strcmp(digest->hex, expected) != 0)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s does not have the checksum of %s; delete it, and the next run downloads it again", blob,
                    source->name);
    return STATUS_OK;
}

enum status model_verify(const struct model *model, struct digest *digest, struct error *error) {
    struct text all = {0};
    enum status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && checkpoint_file(model->checkpoint, i); i++) {
        status = verify_file(&model->source, checkpoint_file(model->checkpoint, i), digest, error);
        text_add(&all, digest->hex, SHA256_DIGITS);
    }
    if (status == STATUS_OK && all.failed)
        status = FAIL_NO_MEMORY(error);
    if (status == STATUS_OK && model_is_sharded(model))
        digest_text(all.data, digest);
    text_free(&all);
    return status;
}

bool model_is_sharded(const struct model *model) {
    return model->checkpoint && checkpoint_file(model->checkpoint, 1);
}

void model_close(struct model *model) {
    if (!model)
        return;
    checkpoint_close(model->checkpoint);
    free(model->owned);
    free(model->layers);
    free(model);
}
