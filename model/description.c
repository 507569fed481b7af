// The model families, and their config.json.
#include "model/description.h"

#include <jansson.h>
#include <string.h>

#include "kernels/backend.h"

const struct model_family ESM2 = {
    .name = "ESM-2",
    .tokenizer = &ESM_TOKENIZER,
    .trained_length = 1022,
    .prefix = "esm.",
    .embeddings = "embeddings.word_embeddings.weight",
    .final_norm = "encoder.emb_layer_norm_after",
    .layer = "encoder.layer",
    .attention_norm = "attention.LayerNorm",
    .query = "attention.self.query",
    .key = "attention.self.key",
    .value = "attention.self.value",
    .attention_out = "attention.output.dense",
    .feed_forward_norm = "LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .layer_frequencies = "attention.self.rotary_embeddings.inv_freq",
    .shared_frequencies = "rotary_embeddings.inv_freq",
};

static const char *string_in(const json_t *config, const char *key, const char *otherwise) {
    const char *value = json_string_value(json_object_get(config, key));
    return value ? value : otherwise;
}

static enum status read_size(const json_t *config, const char *key, int32_t highest, int32_t *size,
                             struct error *error) {
    const json_int_t value = json_integer_value(json_object_get(config, key));
    if (value < 1 || value > highest)
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a whole number from 1 to %d", key, highest);
    *size = (int32_t)value;
    return STATUS_OK;
}

static enum status read_real(const json_t *config, const char *key, double otherwise, float *real,
                             struct error *error) {
    const json_t *entry = json_object_get(config, key);
    const double value = entry ? json_number_value(entry) : otherwise;
    if (!(value >= 1e-30 && value <= 1e30))
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a positive number", key);
    *real = (float)value;
    return STATUS_OK;
}

// Several architectures call themselves "esm". None may be run as if it were ESM-2.
static enum status check_is_esm2(const json_t *config, struct error *error) {
    const char *type = string_in(config, "model_type", "none");
    const char *positions = string_in(config, "position_embedding_type", "absolute");
    const char *activation = string_in(config, "hidden_act", "gelu");
#define UNSUPPORTED(format, ...) FAIL(error, STATUS_BAD_INPUT, format ", and fatseq runs ESM-2 models", __VA_ARGS__)
    if (strcmp(type, "esm") != 0)
        return UNSUPPORTED("the model type is %.40s", type);
    if (strcmp(positions, "rotary") != 0)
        return UNSUPPORTED("the model has %.40s positions, like ESM-1b", positions);
    if (strcmp(activation, "gelu") != 0)
        return UNSUPPORTED("the activation is %.40s", activation);
    if (json_integer_value(json_object_get(config, "vocab_size")) != ESM_TOKENIZER.vocabulary)
        return UNSUPPORTED("the vocabulary does not have %d tokens", ESM_TOKENIZER.vocabulary);
    static const char *const switches[] = {"emb_layer_norm_before", "is_folding_model", "is_decoder", "rope_scaling"};
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++) {
        const json_t *value = json_object_get(config, switches[i]);
        if (value && !json_is_null(value) && !json_is_false(value))
            return UNSUPPORTED("%s is set", switches[i]);
    }
#undef UNSUPPORTED
    return STATUS_OK;
}

static enum status describe(const json_t *config, struct model_description *d, struct error *error) {
    TRY(check_is_esm2(config, error));
    d->family = &ESM2;
    TRY(read_size(config, "num_hidden_layers", MOST_LAYERS, &d->layers, error));
    TRY(read_size(config, "hidden_size", 16384, &d->width, error));
    TRY(read_size(config, "num_attention_heads", 1024, &d->heads, error));
    TRY(read_size(config, "intermediate_size", 65536, &d->hidden, error));
    TRY(read_real(config, "layer_norm_eps", 1e-12, &d->norm_epsilon, error));
    TRY(read_real(config, "rope_theta", 10000, &d->rotary_base, error));
    // Training dropped 15% x 80% of the tokens, and inference makes up for having none masked.
    d->embedding_scale = json_is_true(json_object_get(config, "token_dropout")) ? 0.88F : 1;
    if (d->width % d->heads || !backend_supports_head_size(d->width / d->heads))
        return FAIL(error, STATUS_BAD_INPUT,
                    "%d heads in a width of %d; a head's size must be 16, 24, 32, 48, 64 or 128", d->heads, d->width);
    if (d->width % 16 || d->hidden % 16)
        return FAIL(error, STATUS_BAD_INPUT, "hidden_size and intermediate_size must be multiples of 16");
    return STATUS_OK;
}

enum status description_read(const char *path, struct model_description *description, struct error *error) {
    json_error_t cause;
    json_t *config = json_load_file(path, 0, &cause);
    if (!config && cause.line > 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s:%d: not valid JSON: %s", path, cause.line, cause.text);
    if (!config)
        return FAIL(error, STATUS_BAD_INPUT, "%s cannot be read; a model needs config.json and model.safetensors",
                    path);
    const enum status status = describe(config, description, error);
    json_decref(config);
    return status == STATUS_OK ? status : FAIL(error, status, "%s: %s", path, error->text);
}

static double layer_parameters(const struct model_description *d) {
    return (4.0 * d->width + 2.0 * d->hidden) * d->width;
}

double description_work(const struct model_description *description, int layers, int64_t residues) {
    const double tokens = (double)tokenizer_count(description->family->tokenizer, residues);
    return tokens *
           (description->width + layers * (2 * layer_parameters(description) + 4 * tokens * description->width));
}

double description_parameters(const struct model_description *description) {
    return description->layers * layer_parameters(description);
}
