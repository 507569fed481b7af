// Parses --layers, --pool and --precision, and writes them as settings.
#include "pipelines/outputs.h"

#include <string.h>

#include "base/text.h"

const char *const POOLING_NAMES[POOL_COUNT] = {[POOL_MEAN] = "mean", [POOL_CLS] = "cls", [POOL_MAX] = "max"};
const char *const PRECISION_NAMES[PRECISION_COUNT] = {
    [PRECISION_MIXED] = "mixed", [PRECISION_FP32] = "fp32", [PRECISION_FP8] = "fp8"};

static const char *first_of(const char *a, const char *b, const char *c) {
    return a ? a : b ? b : c;
}

static bool setting_is(const struct settings *settings, const char *key, const char *value) {
    const char *found = settings_get(settings, key);
    return found && !strcmp(found, value);
}

const char *usual_model(void) {
    return first_of(system_variable("FATSEQ_MODEL"), NULL, DEFAULT_MODEL);
}

void request_complete(struct output_request *request, const struct settings *stored) {
    request->model = first_of(request->model, settings_get(stored, "model"), usual_model());
    request->layers = first_of(request->layers, settings_get(stored, "layers"), "last");
    request->pooling = first_of(request->pooling, settings_get(stored, "pooling"), "mean");
    request->precision =
        first_of(request->precision, setting_is(stored, "approximations", "fp8") ? "fp8" : NULL, "mixed");
    request->per_residue |= setting_is(stored, "per_residue", "yes");
}

// `count` if there is none.
static int index_of(const char *name, const char *const *names, int count) {
    int i = 0;
    while (i < count && strcmp(name, names[i]) != 0)
        i++;
    return i;
}

enum status precision_parse(const char *name, enum precision *precision, struct error *error) {
    *precision = (enum precision)index_of(name, PRECISION_NAMES, PRECISION_COUNT);
    return *precision < PRECISION_COUNT
               ? STATUS_OK
               : FAIL(error, STATUS_USAGE, "--precision is mixed, fp32 or fp8, not \"%s\"", name);
}

// Takes the next item of a list with commas. *list is NULL after the last.
static struct phrase next_item(const char **list) {
    const char *item = *list + strspn(*list, " ");
    const int length = (int)strcspn(item, ",");
    *list = item[length] ? item + length + 1 : NULL;
    return phrase_format("%.*s", length, item);
}

static enum status parse_layers(const char *list, int last, struct outputs *outputs, struct error *error) {
    bool wanted[MOST_LAYERS + 1] = {false}, all = false;
    while (list) {
        const struct phrase item = next_item(&list);
        int64_t layer = last;
        if (!strcmp(item.text, "all"))
            all = true;
        else if (strcmp(item.text, "last") != 0 && !parse_integer(item.text, -last - 1, last, &layer))
            return FAIL(error, STATUS_USAGE,
                        "--layers takes 0 to %d for this model, last, all, or -1 and so on from the end, not \"%s\"",
                        last, item.text);
        wanted[layer < 0 ? layer + last + 1 : layer] = true;
    }
    for (int layer = 0; layer <= last; layer++) {
        if (all || wanted[layer])
            outputs->layers[outputs->layer_count++] = layer;
    }
    return STATUS_OK;
}

static enum status parse_poolings(const char *list, struct outputs *outputs, struct error *error) {
    bool wanted[POOL_COUNT] = {false};
    while (list) {
        const struct phrase item = next_item(&list);
        const int kind = index_of(item.text, POOLING_NAMES, POOL_COUNT);
        if (kind == POOL_COUNT)
            return FAIL(error, STATUS_USAGE, "--pool takes mean, cls and max, not \"%s\"", item.text);
        wanted[kind] = true;
    }
    for (int kind = 0; kind < POOL_COUNT; kind++) {
        if (wanted[kind])
            outputs->poolings[outputs->pooling_count++] = (enum pooling)kind;
    }
    return STATUS_OK;
}

enum status outputs_parse(const struct output_request *request, const struct model_description *model,
                          struct outputs *outputs, struct error *error) {
    *outputs = (struct outputs){.per_residue = request->per_residue};
    TRY(precision_parse(request->precision, &outputs->precision, error));
    TRY(parse_layers(request->layers, model->layers, outputs, error));
    return parse_poolings(request->pooling, outputs, error);
}

void settings_of_model(const struct model_source *source, const struct model_description *model, const char *sha256,
                       struct settings *settings) {
    settings->count = 0;
    settings_add(settings, "model", "%s", source->name);
    if (sha256)
        settings_add(settings, "weights_sha256", "%s", sha256);
    settings_add(settings, "architecture", "%s layers=%d width=%d heads=%d hidden=%d epsilon=%g scale=%g base=%g",
                 model->family->name, model->layers, model->width, model->heads, model->hidden, model->norm_epsilon,
                 model->embedding_scale, model->rotary_base);
    settings_add(settings, "trained_length", "%d", model->family->trained_length);
    settings_add(settings, "dim", "%d", model->width);
}

void settings_add_outputs(const struct outputs *outputs, struct settings *settings) {
    char layers[4 * (MOST_LAYERS + 1) + 1] = "", poolings[32] = "", *end = layers; // each item follows a comma
    for (int i = 0; i < outputs->layer_count; i++)
        end = stpcpy(end, phrase_format(",%d", outputs->layers[i]).text);
    end = poolings;
    for (int i = 0; i < outputs->pooling_count; i++)
        end = stpcpy(stpcpy(end, ","), POOLING_NAMES[outputs->poolings[i]]);
    settings_add(settings, "layers", "%s", layers + 1);
    settings_add(settings, "pooling", "%s", poolings + 1);
    settings_add(settings, "per_residue", "%s", outputs->per_residue ? "yes" : "no");
    settings_add(settings, "context", "full");
    settings_add(settings, "windows", "none");
    settings_add(settings, "approximations", "%s", outputs->precision == PRECISION_FP8 ? "fp8" : "none");
    settings_add(settings, "cleaning", CLEANING_VERSION);
}

static const char *remedy_for(const char *key) {
    static const char *const remedies[][2] = {
        {"layers", "drop --layers, or "},
        {"pooling", "drop --pool, or "},
        {"per_residue", "drop --per-residue, or "},
        {"approximations", "drop --precision (fp8 needs a GPU), or "},
    };
    for (size_t i = 0; i < sizeof remedies / sizeof *remedies; i++) {
        if (!strcmp(key, remedies[i][0]))
            return remedies[i][1];
    }
    return "";
}

// The model's name is only a label: the same weights in another folder are the same model.
enum status settings_agree(const struct settings *stored, const struct settings *wanted, const char *path,
                           struct error *error) {
    const char *stored_model = settings_get(stored, "model"), *wanted_model = settings_get(wanted, "model");
    for (int i = 0; stored->count && i < wanted->count; i++) {
        const char *key = wanted->entries[i].key, *value = wanted->entries[i].value;
        if (!strcmp(key, "model") || setting_is(stored, key, value))
            continue;
        const bool is_model = !strcmp(key, "weights_sha256") || !strcmp(key, "architecture");
        if (is_model && stored_model && strcmp(stored_model, wanted_model) != 0)
            return FAIL(error, STATUS_USAGE, "%s holds %s, not %s; drop --model, or choose another file with -o", path,
                        stored_model, wanted_model);
        return FAIL(error, STATUS_USAGE, "%s was made with %s %s, not %s; %schoose another file with -o", path, key,
                    first_of(settings_get(stored, key), NULL, "unset"), value, remedy_for(key));
    }
    return STATUS_OK;
}
