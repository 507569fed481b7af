// Parses the flags that shape the vectors.
#include "pipelines/engine/outputs.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

const char *const POOLING_NAMES[POOL_COUNT] = {[POOL_MEAN] = "mean", [POOL_CLS] = "cls", [POOL_MAX] = "max"};
const char *const PRECISION_NAMES[PRECISION_COUNT] = {
    [PRECISION_MIXED] = "mixed", [PRECISION_FP32] = "fp32", [PRECISION_FP8] = "fp8"};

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

// Trimming chooses among all the keys of a sequence, so it implies full attention.
static enum status parse_context(const struct output_request *request, const struct model_description *model,
                                 struct outputs *outputs, struct error *error) {
    const char *name = request->context ? request->context : request->top_keys ? "full" : "auto";
    struct context_rule *rule = &outputs->context;
    rule->kind = (enum context)index_of(name, CONTEXT_NAMES, CONTEXT_COUNT);
    rule->span = description_span(model);
    rule->full_limit = context_full_limit(model->family->name, model->layers, model->width, rule->span);
    if (rule->kind == CONTEXT_COUNT)
        return FAIL(error, STATUS_USAGE, "--context is auto, full, local or windows, not \"%s\"", name);
    if (model->family->positions == POSITIONS_LEARNED && rule->kind == CONTEXT_LOCAL)
        return FAIL(error, STATUS_USAGE, "%s has learned positions, so past its limit only --context windows works",
                    model->family->name);
    if (model->family->positions == POSITIONS_LEARNED)
        rule->kind = CONTEXT_WINDOWS;
    if (rule->kind == CONTEXT_LOCAL)
        outputs->attention =
            (struct attention_rule){.reach = (model->trained_tokens - 1) / 2, .whole = model->trained_tokens};
    const int32_t widest = model->family->tokenizer->widest;
    int64_t letters;
    if (request->full_up_to && parse_integer(request->full_up_to, (int64_t)rule->span * widest, INT32_MAX, &letters))
        rule->full_limit = (int32_t)letters / widest;
    return STATUS_OK;
}

// A count, a share like 0.125, or one like 1/8 or N/8.
static bool parse_top_keys(const char *text, struct attention_rule *rule) {
    int64_t number;
    char *end;
    if (parse_integer(text, 1, INT32_MAX, &number)) {
        rule->top_keys = (int32_t)number;
        return true;
    }
    if (strchr("1Nn", *text) && *text && text[1] == '/' && parse_integer(text + 2, 2, INT32_MAX, &number))
        rule->top_share = 1 / (double)number;
    else if (rule->top_share = strtod(text, &end), *end)
        return false;
    // A database keeps 15 digits, so every share that has those digits has to mean one number.
    const struct phrase digits = phrase_format("%.15g", rule->top_share);
    const double fraction = 1 / round(1 / rule->top_share);
    rule->top_share = strcmp(phrase_format("%.15g", fraction).text, digits.text) ? strtod(digits.text, NULL) : fraction;
    return rule->top_share > 0 && rule->top_share < 1;
}

static enum status parse_trimming(const struct output_request *request, struct outputs *outputs, struct error *error) {
    if (!request->top_keys)
        return request->trim ? FAIL(error, STATUS_USAGE, "--trim needs --top-keys") : STATUS_OK;
    if (outputs->context.kind == CONTEXT_LOCAL)
        return FAIL(error, STATUS_USAGE, "--context local already leaves out the distant keys; drop it or --top-keys");
    if (!parse_top_keys(request->top_keys, &outputs->attention))
        return FAIL(error, STATUS_USAGE, "--top-keys takes a count like 256, or a share like 0.5 or 1/8, not \"%s\"",
                    request->top_keys);
    outputs->attention.exact = request->trim && !strcmp(request->trim, "exact");
    if (request->trim && !outputs->attention.exact && strcmp(request->trim, "tiles") != 0)
        return FAIL(error, STATUS_USAGE, "--trim is tiles or exact, not \"%s\"", request->trim);
    if (outputs->attention.exact && outputs->precision == PRECISION_FP8)
        return FAIL(error, STATUS_USAGE, "--trim exact computes in fp32; drop --precision");
    return STATUS_OK;
}

static enum status parse_regions(const struct output_request *request, const struct model_description *model,
                                 struct outputs *outputs, struct error *error) {
    const char *step = request->step ? request->step : request->window;
    if (request->step && !request->window)
        return FAIL(error, STATUS_USAGE, "--step needs --window");
    if (request->window && (!parse_integer(request->window, 1, 1 << 24, &outputs->window) ||
                            !parse_integer(step, 1, INT32_MAX, &outputs->step)))
        return FAIL(error, STATUS_USAGE, "--window and --step take whole numbers from 1");
    outputs->both_strands = request->strand && !strcmp(request->strand, "both");
    if (request->strand && !outputs->both_strands && strcmp(request->strand, "forward") != 0)
        return FAIL(error, STATUS_USAGE, "--strand is forward or both, not \"%s\"", request->strand);
    if (outputs->both_strands && model->family->tokenizer->alphabet != &DNA)
        return FAIL(error, STATUS_USAGE, "--strand both needs a DNA model, such as --model " USUAL_DNA_MODEL);
    return STATUS_OK;
}

enum status outputs_parse(const struct output_request *request, const struct model_description *model,
                          struct outputs *outputs, struct error *error) {
    *outputs = (struct outputs){.per_residue = request->per_residue};
    TRY(precision_parse(request->precision ? request->precision : "mixed", &outputs->precision, error));
    outputs->rounds_scores = outputs->precision != PRECISION_FP32 && system_variable("FATSEQ_SOFTMAX") &&
                             !strcmp(system_variable("FATSEQ_SOFTMAX"), "flash-t");
    TRY(parse_layers(request->layers ? request->layers : "last", model->layers, outputs, error));
    TRY(parse_poolings(request->pooling ? request->pooling : "mean", outputs, error));
    TRY(parse_context(request, model, outputs, error));
    TRY(parse_trimming(request, outputs, error));
    return parse_regions(request, model, outputs, error);
}

double outputs_window_work(const struct outputs *outputs, const struct model_description *model,
                           struct windows windows) {
    const int32_t length = windows.size + model->trained_tokens - description_span(model);
    const double keys = fmin(fmin(length, 2.0 * rule_reach(outputs->attention, length) + 1),
                             TRIM_TILE * rule_tiles(outputs->attention, length));
    return description_work(model, outputs_depth(outputs), length, keys);
}

double outputs_work(const struct outputs *outputs, const struct model_description *model, int64_t tokens) {
    const struct windows windows = context_windows(outputs->context, tokens);
    return (1 + outputs->both_strands) * windows.count * outputs_window_work(outputs, model, windows);
}
