// Reads config.json.
#include "model/description.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "kernels/backend.h"

#define UNSUPPORTED(error, format, ...)                                                                                \
    FAIL(error, STATUS_BAD_INPUT,                                                                                      \
         format "; fatseq runs ESM-1b, ESM-1v, ESM-2, ESM C and Nucleotide Transformer v1 and v2", __VA_ARGS__)

static const char *string_in(const json_t *config, const char *key, const char *otherwise) {
    const char *value = json_string_value(json_object_get(config, key));
    return value ? value : otherwise;
}

// The older name of a key, where the config lacks the newer.
static const char *key_in(const json_t *config, const char *newer, const char *older) {
    return json_object_get(config, newer) || !json_object_get(config, older) ? newer : older;
}

// `otherwise` is 0 for a key that must be there.
static enum status read_size(const json_t *config, const char *key, int32_t otherwise, int32_t highest, int32_t *size,
                             struct error *error) {
    const json_t *entry = json_object_get(config, key);
    const json_int_t value = entry && !json_is_null(entry) ? json_integer_value(entry) : otherwise;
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

// As Python has it: null, false, zero and what is empty are not.
static bool is_set(const json_t *config, const char *key) {
    const json_t *value = json_object_get(config, key);
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

static bool is_given(const json_t *config, const char *key) {
    return json_object_get(config, key) && !json_is_null(json_object_get(config, key));
}

static enum presence presence_of(const json_t *config, const char *key, enum presence otherwise) {
    return !is_given(config, key) ? otherwise : is_set(config, key) ? PRESENT : ABSENT;
}

// For a key that only one value of leaves the arithmetic as it is here.
static enum status require(const json_t *config, const char *key, int value, struct error *error) {
    return !is_given(config, key) || json_number_value(json_object_get(config, key)) == value
               ? STATUS_OK
               : UNSUPPORTED(error, "%s is not %d", key, value);
}

// Several architectures call themselves "esm", and differ in their positions and their vocabulary.
static enum status describe_esm(const json_t *config, struct model_description *d, struct error *error) {
    const char *key = "position_embedding_type";
    const char *positions = string_in(config, key, json_object_get(config, key) ? "no" : "absolute");
    const char *activation = string_in(config, "hidden_act", "gelu");
    const bool learned = !strcmp(positions, "absolute");
    TRY(read_size(config, "vocab_size", 0, INT32_MAX, &d->vocabulary, error));
    const bool is_dna = d->vocabulary > KMERS && d->vocabulary <= KMERS + 64;
    if (!learned && strcmp(positions, "rotary") != 0)
        return UNSUPPORTED(error, "the model has %.40s positions", positions);
    if (!is_dna && (d->vocabulary < 33 || d->vocabulary > 64))
        return UNSUPPORTED(error, "a vocabulary of %d tokens is neither amino acids nor 6-mers", d->vocabulary);
    d->family = is_dna ? (learned ? &NT1 : &NT2) : (learned ? &ESM1 : &ESM2);
    if (strcmp(activation, "gelu") != 0 && (!d->family->gated || strcmp(activation, "silu") != 0))
        return UNSUPPORTED(error, "the activation is %.40s", activation);

    int32_t rows, padding;
    TRY(read_size(config, "intermediate_size", 0, 65536, &d->hidden, error));
    TRY(read_size(config, "max_position_embeddings", d->family == &NT2 ? 2050 : 1026, 1 << 20, &rows, error));
    TRY(read_size(config, "pad_token_id", 1, 64, &padding, error));
    TRY(read_real(config, "layer_norm_eps", 1e-12, &d->norm_epsilon, error));
    d->first_position = padding + 1;
    d->trained_tokens = rows - d->first_position;
    d->token_dropout = is_set(config, "token_dropout");
    d->embedding_norm = is_set(config, "emb_layer_norm_before");
    d->branch_scale = 1;
    d->feed_forward_biases = d->family == &NT2 ? presence_of(config, "add_bias_fnn", UNSTATED) : UNSTATED;
    d->own_decoder = presence_of(config, "tie_word_embeddings", PRESENT) == ABSENT ? PRESENT : UNSTATED;
    return d->token_dropout && is_given(config, "mask_token_id")
               ? read_size(config, "mask_token_id", 0, d->vocabulary - 1, &d->dropped_token, error)
               : STATUS_OK;
}

static enum status describe_esmc(const json_t *config, struct model_description *d, struct error *error) {
    const char *activation = string_in(config, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0)
        return UNSUPPORTED(error, "the activation is %.40s", activation);
    if (json_is_false(json_object_get(config, "scale_residue")))
        return UNSUPPORTED(error, "%s is off", "scale_residue");
    d->family = &ESMC;
    TRY(read_size(config, "vocab_size", 64, 4096, &d->vocabulary, error));
    if (d->vocabulary < 33)
        return UNSUPPORTED(error, "a vocabulary of %d tokens is not ESM C's", d->vocabulary);
    TRY(read_size(config, "intermediate_size", (8 * d->width + 765) / 768 * 256, 65536, &d->hidden, error));
    d->norm_epsilon = 1e-5F;
    d->attention_biases = presence_of(config, "attention_bias", ABSENT);
    d->feed_forward_biases = presence_of(config, "mlp_bias", ABSENT);
    d->own_decoder = is_set(config, "tie_word_embeddings") ? UNSTATED : PRESENT;
    d->branch_scale = (float)(1 / sqrt(d->layers / 36.0));
    return read_size(config, "max_position_embeddings", 2048, 1 << 20, &d->trained_tokens, error);
}

// Nucleotide Transformer v2 stretches its positions by raising the base.
static enum status describe_rotation(const json_t *config, struct model_description *d, struct error *error) {
    const json_t *rope = json_object_get(config, "rope_parameters");
    const char *type = string_in(rope, key_in(rope, "rope_type", "type"), "default");
    const int size = d->width / d->heads;
    float factor = 1;
    if (strcmp(type, "default") != 0)
        return UNSUPPORTED(error, "the rotary positions are of type %.40s", type);
    TRY(require(rope, "partial_rotary_factor", 1, error));
    TRY(require(config, "partial_rotary_factor", 1, error));
    TRY(read_real(d->family == &ESMC && is_given(rope, "rope_theta") ? rope : config, "rope_theta", 10000,
                  &d->rotary_base, error));
    if (d->family != &NT2)
        return d->family->learned_positions ? STATUS_OK : require(config, "rescaling_factor", 1, error);
    if (is_given(config, "rescaling_factor"))
        TRY(read_real(config, "rescaling_factor", 1, &factor, error));
    const double base = d->rotary_base * pow(factor, size / (size - 2.0));
    if (base < 1e-30 || base > 1e30)
        return FAIL(error, STATUS_BAD_INPUT, "rescaling_factor puts the rotary base out of range");
    d->rescaled = factor != 1;
    d->rotary_base = (float)base;
    return STATUS_OK;
}

static enum status describe(const json_t *config, struct model_description *d, struct error *error) {
    static const char *const switches[] = {"is_folding_model",    "is_decoder",   "is_causal",
                                           "add_cross_attention", "rope_scaling", "hyena_framework",
                                           "quantization_config"};
    // Nucleotide Transformer v2 brings code of its own, and so its config names no type.
    const char *type = string_in(config, "model_type", json_object_get(config, "add_bias_fnn") ? "esm" : "not given");
    const bool is_esmc = !strcmp(type, "esmc");
    if (!is_esmc && strcmp(type, "esm") != 0)
        return UNSUPPORTED(error, "the model type is %.40s", type);
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++) {
        if (is_set(config, switches[i]))
            return UNSUPPORTED(error, "%s is set", switches[i]);
    }

    *d = (struct model_description){0};
    TRY(read_size(config, key_in(config, "num_hidden_layers", "n_layers"), 0, MOST_LAYERS, &d->layers, error));
    TRY(read_size(config, key_in(config, "hidden_size", "d_model"), 0, 16384, &d->width, error));
    TRY(read_size(config, key_in(config, "num_attention_heads", "n_heads"), 0, 1024, &d->heads, error));
    TRY((is_esmc ? describe_esmc : describe_esm)(config, d, error));
    if (d->trained_tokens < 16)
        return FAIL(error, STATUS_BAD_INPUT, "max_position_embeddings leaves room for fewer than 16 tokens");
    if (d->width % d->heads || !backend_supports_head_size(d->width / d->heads))
        return FAIL(error, STATUS_BAD_INPUT,
                    "%d heads in a width of %d; a head's size must be 16, 24, 32, 48, 64 or 128", d->heads, d->width);
    if (d->width % 16 || d->hidden % 16)
        return FAIL(error, STATUS_BAD_INPUT, "hidden_size and intermediate_size must be multiples of 16");
    TRY(require(config, "head_dim", d->width / d->heads, error));
    TRY(require(config, "num_key_value_heads", d->heads, error));
    return describe_rotation(config, d, error);
}

enum status description_read(const char *path, struct model_description *description, struct error *error) {
    json_error_t cause;
    json_t *config = json_load_file(path, 0, &cause);
    if (!config && cause.line > 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s:%d: not valid JSON: %s", path, cause.line, cause.text);
    if (!config)
        return FAIL(error, STATUS_BAD_INPUT, "%s cannot be read; a model needs it beside its weights", path);
    const enum status status = describe(config, description, error);
    json_decref(config);
    return status == STATUS_OK ? status : FAIL(error, status, "%s: %s", path, error->text);
}

int32_t description_span(const struct model_description *description) {
    return description->trained_tokens - description->family->tokenizer->lead - description->family->tokenizer->trail;
}

static double layer_parameters(const struct model_description *d) {
    return (4.0 * d->width + (d->family->gated ? 3.0 : 2.0) * d->hidden) * d->width;
}

double description_work(const struct model_description *description, int layers, double tokens, double keys) {
    return tokens * (description->width + layers * (2 * layer_parameters(description) + 4 * keys * description->width));
}

double description_parameters(const struct model_description *description) {
    return description->layers * layer_parameters(description);
}
