// From a request to settings, and back.
#include "pipelines/setup/run_config.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

const char *usual_model(void) {
    return system_variable("FATSEQ_MODEL") ? system_variable("FATSEQ_MODEL") : DEFAULT_MODEL;
}

static void fill(const char **choice, const struct settings *stored, const char *key) {
    if (!*choice && !setting_is(stored, key, "none"))
        *choice = settings_get(stored, key);
}

static void complete_request(struct output_request *request, const struct settings *stored) {
    const char *approximations = settings_get(stored, "approximations");
    fill(&request->model, stored, "model");
    fill(&request->layers, stored, "layers");
    fill(&request->pooling, stored, "pooling");
    fill(&request->context, stored, "context");
    fill(&request->full_up_to, stored, "full_up_to");
    fill(&request->top_keys, stored, "top_keys");
    fill(&request->trim, stored, "trim");
    fill(&request->window, stored, "window");
    fill(&request->step, stored, "step");
    fill(&request->strand, stored, "strand");
    if (!request->precision && approximations && strstr(approximations, "fp8"))
        request->precision = "fp8";
    request->per_residue |= setting_is(stored, "per_residue", "yes");
}

static void describe_model(const struct run_config *config, const char *sha256, struct settings *settings) {
    const struct model_description *d = &config->model;
    settings->count = 0;
    settings_add(settings, "model", "%s", config->source.name);
    if (sha256)
        settings_add(settings, "weights_sha256", "%s", sha256);
    settings_add(settings, "alphabet", "%s", d->family->tokenizer->alphabet->name);
    settings_add(settings, "dim", "%d", d->width);
    settings_add(settings, "family", "%s, %d layers", d->family->name, d->layers);
}

enum status run_config_make(struct output_request request, const struct settings *stored, const char *path,
                            const struct observer *observer, struct run_config *config, struct error *error) {
    if (stored)
        complete_request(&request, stored);
    TRY(source_find(request.model ? request.model : usual_model(), &config->source, error));
    TRY(source_describe(&config->source, observer, &config->model, error));
    if (stored) { // the layers that a database names may not exist in another model, so that difference comes first
        struct settings *wanted = malloc(sizeof *wanted);
        if (!wanted)
            return FAIL_NO_MEMORY(error);
        describe_model(config, NULL, wanted);
        const enum status status = settings_agree(stored, wanted, false, path, error);
        free(wanted);
        TRY(status);
    }
    return outputs_parse(&request, &config->model, &config->outputs, error);
}

enum status run_config_open_model(const struct run_config *config, const struct observer *observer,
                                  struct model **opened, struct error *error) {
    TRY(model_open(&config->source, observer, opened, error));
    const struct model_description *real = &(*opened)->description, *assumed = &config->model;
    if (real->family != assumed->family || real->layers != assumed->layers || real->width != assumed->width ||
        real->trained_tokens != assumed->trained_tokens)
        return FAIL(error, STATUS_BAD_INPUT, "the config.json beside %s is not that of %s; pass that folder to --model",
                    checkpoint_file((*opened)->checkpoint, 0), config->source.name);
    return STATUS_OK;
}

static void describe_layers(const struct outputs *outputs, struct settings *settings) {
    char layers[4 * (MOST_LAYERS + 1) + 1] = "", poolings[32] = "", *end = layers; // each item follows a comma
    for (int i = 0; i < outputs->layer_count; i++)
        end = stpcpy(end, phrase_format(",%d", outputs->layers[i]).text);
    end = poolings;
    for (int i = 0; i < outputs->pooling_count; i++)
        end = stpcpy(stpcpy(end, ","), POOLING_NAMES[outputs->poolings[i]]);
    settings_add(settings, "layers", "%s", layers + 1);
    settings_add(settings, "pooling", "%s", poolings + 1);
    settings_add(settings, "per_residue", "%s", outputs->per_residue ? "yes" : "no");
}

static void add_number(struct settings *settings, const char *key, double number) {
    settings_add(settings, key, "%s", number > 0 ? phrase_format("%.15g", number).text : "none");
}

// Covers only the tokens that are used, so that a vocab.txt with the usual numbers changes nothing.
static unsigned vocabulary_hash(const struct model *model) {
    const struct tokenizer *tokenizer = model->description.family->tokenizer;
    const struct vocabulary *v = &model->vocabulary;
    int32_t used[128] = {v->first, tokenizer->trail ? v->last : 0};
    for (const char *letter = tokenizer->alphabet->letters; *letter; letter++)
        used[(int)*letter] = v->letters[(int)*letter];
    return (unsigned)XXH3_64bits_withSeed(v->words, sizeof *v->words * tokenizer->word_count,
                                          XXH3_64bits(used, sizeof used));
}

void run_config_settings(const struct run_config *config, const struct model *model, const char *sha256,
                         struct settings *settings) {
    const struct outputs *outputs = &config->outputs;
    const struct attention_rule *rule = &outputs->attention;
    const bool fp8 = outputs->precision == PRECISION_FP8, trimmed = rule->top_keys || rule->top_share > 0;
    describe_model(config, sha256, settings);
    if (model) { // all else that the results depend on
        const struct model_description *d = &model->description;
        settings_add(settings, "architecture",
                     "heads=%d hidden=%d epsilon=%g base=%g dropout=%d first_norm=%d tokens=%08x", d->heads, d->hidden,
                     d->norm_epsilon, d->rotary_base, d->token_dropout, d->embedding_norm, vocabulary_hash(model));
    }
    add_number(settings, "trained_length", description_span(&config->model) * config->model.family->tokenizer->widest);
    describe_layers(outputs, settings);
    settings_add(settings, "context", "%s", CONTEXT_NAMES[outputs->context.kind]);
    if (outputs->context.kind == CONTEXT_AUTO)
        add_number(settings, "full_up_to", outputs->context.full_limit * config->model.family->tokenizer->widest);
    add_number(settings, "reach", rule->reach);
    add_number(settings, "window", (double)outputs->window);
    add_number(settings, "step", (double)outputs->step);
    settings_add(settings, "strand", "%s", outputs->both_strands ? "both" : "forward");
    add_number(settings, "top_keys", rule->top_keys + rule->top_share);
    settings_add(settings, "trim", "%s", !trimmed ? "none" : rule->exact ? "exact" : "tiles");
    const struct phrase all = phrase_format("%s%s%s", fp8 ? ",fp8" : "", trimmed ? ",top-keys" : "",
                                            outputs->rounds_scores ? ",flash-t" : "");
    settings_add(settings, "approximations", "%s", *all.text ? all.text + 1 : "none");
    settings_add(settings, "cleaning", CLEANING_VERSION);
}

const char *settings_difference(const struct settings *stored, const struct settings *wanted, bool any_context) {
    for (int i = 0; i < wanted->count; i++) {
        const char *key = wanted->entries[i].key;
        if (strcmp(key, "model") != 0 && strcmp(key, "shard") != 0 && !(any_context && context_is_setting(key)) &&
            !setting_is(stored, key, wanted->entries[i].value))
            return key;
    }
    return NULL;
}

static struct phrase remedy_for(const char *key) {
    static const char *const flags[][2] = {
        {"layers", "layers"},
        {"pooling", "pool"},
        {"per_residue", "per-residue"},
        {"context", "context"},
        {"window", "window"},
        {"step", "step"},
        {"strand", "strand"},
        {"top_keys", "top-keys"},
        {"trim", "trim"},
        {"approximations", "precision (fp8 needs a GPU)"},
    };
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        if (!strcmp(key, flags[i][0]))
            return phrase_format("drop --%s, or ", flags[i][1]);
    }
    return (struct phrase){""};
}

// The model's name is only a label: the same weights in another folder are the same model.
enum status settings_agree(const struct settings *stored, const struct settings *wanted, bool any_context,
                           const char *path, struct error *error) {
    static const char *const of_model[] = {"weights_sha256", "alphabet", "dim", "family", "architecture"};
    const char *key = stored->count ? settings_difference(stored, wanted, any_context) : NULL;
    if (!key)
        return STATUS_OK;
    const char *stored_model = settings_get(stored, "model"), *had = settings_get(stored, key);
    if (index_of(key, of_model, 5) < 5 && stored_model && !setting_is(wanted, "model", stored_model))
        return FAIL(error, STATUS_USAGE, "%s holds %s, not %s; drop --model, or choose another file with -o", path,
                    stored_model, settings_get(wanted, "model"));
    return FAIL(error, STATUS_USAGE, "%s was made with %s %s, not %s; %schoose another file with -o%s", path, key,
                had ? had : "unset", settings_get(wanted, key), remedy_for(key).text,
                context_is_setting(key) ? ", and name this one with --reuse to compute only its long records again"
                                        : "");
}
