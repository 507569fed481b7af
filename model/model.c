// Finds each of a family's tensors in a checkpoint.
#include "model/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

// `scope` is the start of the names being looked up: the checkpoint's prefix, and perhaps a layer.
struct lookup {
    const struct model *model;
    struct phrase scope;
    struct error *error;
};

static enum status find_tensor(const struct lookup *lookup, const char *name, const char *suffix, int64_t rows,
                               int64_t columns, struct tensor *tensor) {
    char full[PATH_MAX];
    TRY(path_format(full, lookup->error, "%s%s%s", lookup->scope.text, name, suffix));
    return safetensors_get(lookup->model->file, full, rows, columns, tensor, lookup->error);
}

static bool has_tensor(const struct lookup *lookup, const char *name, const char *suffix) {
    char full[PATH_MAX];
    return path_format(full, lookup->error, "%s%s%s", lookup->scope.text, name, suffix) == STATUS_OK &&
           safetensors_has(lookup->model->file, full);
}

// Some releases of transformers save a norm's tensors as gamma and beta.
static enum status find_norm(const struct lookup *lookup, const char *name, struct norm_weights *norm) {
    const struct model_description *d = &lookup->model->description;
    const bool greek = has_tensor(lookup, name, ".gamma");
    norm->epsilon = d->norm_epsilon;
    TRY(find_tensor(lookup, name, greek ? ".gamma" : ".weight", 0, d->width, &norm->weight));
    return find_tensor(lookup, name, greek ? ".beta" : ".bias", 0, d->width, &norm->bias);
}

static enum status find_linear(const struct lookup *lookup, const char *name, enum linear_role role, int part,
                               struct linear_weights *linear) {
    const struct model_description *d = &lookup->model->description;
    const int outputs = role == LINEAR_UP ? d->hidden : d->width, inputs = role == LINEAR_DOWN ? d->hidden : d->width;
    linear->role = role;
    TRY(find_tensor(lookup, name, ".weight", outputs, inputs, &linear->weight[part]));
    return find_tensor(lookup, name, ".bias", 0, outputs, &linear->bias[part]);
}

// The frequencies that ESM-2 was trained with went through fp16, and over 10,000 positions that is worth more than a
// radian. So they are loaded where the checkpoint has them, and rounded likewise where it does not.
static enum status find_frequencies(const struct lookup *layer, const struct lookup *top, float *frequencies) {
    const struct model_description *d = &top->model->description;
    const int pairs = d->width / d->heads / 2;
    const struct lookup any_layer = {top->model, phrase_format("%s%s.*.", top->scope.text, d->family->layer),
                                     top->error};
    const struct lookup *places[] = {layer, &any_layer, top};
    for (size_t i = 0; i < 3; i++) {
        const char *name = places[i] == top ? d->family->shared_frequencies : d->family->layer_frequencies;
        struct tensor stored;
        if (has_tensor(places[i], name, "")) {
            TRY(find_tensor(places[i], name, "", 0, pairs, &stored));
            tensor_to_floats(&stored, frequencies);
            return STATUS_OK;
        }
    }
    for (int i = 0; i < pairs; i++)
        frequencies[i] = round_to_half(1 / powf(d->rotary_base, (float)i / (float)pairs));
    return STATUS_OK;
}

static struct lookup in_layer(const struct lookup *top, int index) {
    const char *layer = top->model->description.family->layer;
    return (struct lookup){top->model, phrase_format("%s%s.%d.", top->scope.text, layer, index), top->error};
}

static enum status find_layer(const struct lookup *top, int index, struct layer_weights *weights) {
    const struct model_family *family = top->model->description.family;
    const struct lookup layer = in_layer(top, index);
    TRY(find_norm(&layer, family->attention_norm, &weights->attention_norm));
    TRY(find_linear(&layer, family->query, LINEAR_QKV, 0, &weights->qkv));
    TRY(find_linear(&layer, family->key, LINEAR_QKV, 1, &weights->qkv));
    TRY(find_linear(&layer, family->value, LINEAR_QKV, 2, &weights->qkv));
    TRY(find_linear(&layer, family->attention_out, LINEAR_OUT, 0, &weights->attention_out));
    TRY(find_norm(&layer, family->feed_forward_norm, &weights->feed_forward_norm));
    TRY(find_linear(&layer, family->up, LINEAR_UP, 0, &weights->up));
    TRY(find_linear(&layer, family->down, LINEAR_DOWN, 0, &weights->down));
    weights->qkv.frequencies = weights->frequencies;
    return find_frequencies(&layer, top, weights->frequencies);
}

static enum status find_tensors(struct model *model, struct error *error) {
    const struct model_description *d = &model->description;
    const struct model_family *family = d->family;
    struct lookup top = {model, phrase_format("%s", family->prefix), error};
    if (!has_tensor(&top, family->embeddings, ""))
        top.scope = (struct phrase){""};
    const char *adapter = safetensors_find(model->file, "lora_");
    if (adapter)
        return FAIL(error, STATUS_BAD_INPUT, "%s holds an adapter (%.100s); merge it into the weights first",
                    model->weights_path, adapter);
    const struct lookup beyond = in_layer(&top, d->layers);
    if (has_tensor(&beyond, family->query, ".weight"))
        return FAIL(error, STATUS_BAD_INPUT, "%s has more than the %d layers that config.json says",
                    model->weights_path, d->layers);

    model->layers = calloc(d->layers, sizeof *model->layers);
    if (!model->layers)
        return FAIL_NO_MEMORY(error);
    TRY(find_tensor(&top, family->embeddings, "", family->tokenizer->vocabulary, d->width, &model->embeddings));
    for (int i = 0; i < d->layers; i++)
        TRY(find_layer(&top, i, &model->layers[i]));
    return find_norm(&top, family->final_norm, &model->final_norm);
}

static enum status open_files(struct model *model, const struct observer *observer, struct error *error) {
    char config[PATH_MAX];
    TRY(source_fetch(&model->source, observer, config, model->weights_path, error));
    TRY(description_read(config, &model->description, error));
    TRY(safetensors_open(model->weights_path, &model->file, error));
    return find_tensors(model, error);
}

enum status model_open(const struct model_source *source, const struct observer *observer, struct model **opened,
                       struct error *error) {
    struct model *model = calloc(1, sizeof *model);
    if (!model)
        return FAIL_NO_MEMORY(error);
    model->source = *source;
    const enum status status = open_files(model, observer, error);
    if (status == STATUS_OK)
        *opened = model;
    else
        model_close(model);
    return status;
}

enum status model_verify(const struct model *model, struct digest *digest, struct error *error) {
    char blob[PATH_MAX];
    TRY(digest_file_once(model->weights_path, digest, error));
    if (model->source.is_folder || !realpath(model->weights_path, blob))
        return STATUS_OK;
    const char *expected = model->source.entry ? model->source.entry->sha256 : strrchr(blob, '/') + 1;
    if (is_hex(expected, SHA256_DIGITS) && strcmp(digest->hex, expected) != 0)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s does not have the checksum of %s; delete it, and the next run downloads it again", blob,
                    model->source.name);
    return STATUS_OK;
}

void model_close(struct model *model) {
    if (!model)
        return;
    safetensors_close(model->file);
    free(model->owned);
    free(model->layers);
    free(model);
}
