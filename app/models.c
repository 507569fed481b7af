// fatseq models
#include <stdio.h>
#include <string.h>

#include "app/commands.h"
#include "app/console.h"
#include "base/text.h"
#include "io/text/json.h"

static bool is_downloaded(const struct catalog_entry *entry) {
    return source_has_weights(&(struct model_source){.entry = entry});
}

// In letters.
static int trained_length(const struct model_description *d) {
    return description_span(d) * d->family->tokenizer->widest;
}

static json_t *catalog_json(void) {
    json_t *list = json_array();
    for (const struct catalog_entry *e = CATALOG; e < CATALOG + CATALOG_SIZE; e++) {
        const struct model_description *d = &e->description;
        json_t *row = json_pack("{ss ss ss si si si sI ss sb}", "name", e->name, "repo", e->repo, "alphabet",
                                d->family->tokenizer->alphabet->name, "layers", d->layers, "dim", d->width,
                                "trained_length", trained_length(d), "bytes", (json_int_t)catalog_bytes(e), "licence",
                                e->licence, "downloaded", is_downloaded(e));
        if (json_array_append_new(list, row) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static void print_catalog(void) {
    printf("%-15s%-8s%7s%6s%9s%10s  %-17s%-12s%s\n", "name", "reads", "layers", "dim", "trained", "size", "licence",
           "downloaded", "repo");
    for (const struct catalog_entry *e = CATALOG; e < CATALOG + CATALOG_SIZE; e++)
        printf("%-15s%-8s%7d%6d%9d%10s  %-17s%-12s%s\n", e->name, e->description.family->tokenizer->alphabet->name,
               e->description.layers, e->description.width, trained_length(&e->description),
               as_bytes(catalog_bytes(e)).text, e->licence, is_downloaded(e) ? "yes" : "no", e->repo);
}

static enum status fetch(const struct arguments *arguments, struct error *error) {
    const struct observer *observer;
    struct model_source source;
    struct model *model;
    struct digest digest;
    char folder[PATH_MAX];
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    TRY(source_find(arguments->operands[1], &source, error));
    TRY(model_open(&source, observer, &model, error));
    const enum status status = model_verify(model, &digest, error);
    path_folder(checkpoint_file(model->checkpoint, 0), folder);
    model_close(model);
    TRY(status);
    if (arguments->values[FLAG_JSON])
        return print_json(json_pack("{so ss}", "folder", json_text(folder), "weights_sha256", digest.hex), error);
    printf("%s\n", folder);
    return STATUS_OK;
}

enum status command_models(const struct arguments *arguments, struct error *error) {
    if (arguments->operand_count == 2 && !strcmp(arguments->operands[0], "fetch"))
        return fetch(arguments, error);
    if (arguments->operand_count)
        return FAIL(error, STATUS_USAGE, "usage: fatseq models [fetch MODEL]");
    if (arguments->values[FLAG_JSON])
        return print_json(catalog_json(), error);
    print_catalog();
    return STATUS_OK;
}
