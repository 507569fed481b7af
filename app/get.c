// fatseq get
#include <stdio.h>

#include "app/commands.h"
#include "app/console.h"
#include "io/text/json.h"
#include "pipelines/query/lookup.h"

struct printer {
    struct table_shape shape;
    struct text text;
    const char *before; // JSON: what the next row follows
};

static enum status print_lines(void *context, const struct entry *entry, struct rows rows, struct error *error) {
    struct printer *printer = context;
    table_add_rows(&printer->text, printer->shape, entry, rows);
    return print_text(&printer->text, error);
}

static enum status print_objects(void *context, const struct entry *entry, struct rows rows, struct error *error) {
    struct printer *printer = context;
    for (int64_t row = 0, start = rows.start; row < rows.count; row++, start += rows.span) {
        text_printf(&printer->text, "%s{\"id\": ", printer->before);
        text_add_json(&printer->text, entry->id);
        text_printf(&printer->text,
                    ", \"ordinal\": %lld, \"start\": %lld, \"stop\": %lld, \"beyond_trained_length\": %s, \"vector\": ",
                    (long long)entry->ordinal, (long long)start, (long long)start + rows.span - 1,
                    entry->beyond ? "true" : "false");
        text_add_floats(&printer->text, (const char *)rows.values + sizeof(float) * row * rows.width, rows.width);
        text_add(&printer->text, "}", 1);
        printer->before = ",\n";
    }
    return print_text(&printer->text, error);
}

// Every name is checked before anything is printed.
static enum status print_all(const struct arguments *arguments, struct lookup *lookup, struct printer *printer,
                             struct error *error) {
    const bool as_json = arguments->values[FLAG_JSON];
    for (int i = 1; i < arguments->operand_count; i++)
        TRY(lookup_check(lookup, arguments->operands[i], error));
    if (!as_json)
        table_add_titles(&printer->text, printer->shape);
    for (int i = 1; i < arguments->operand_count; i++)
        TRY(lookup_name(lookup, arguments->operands[i], error));
    text_printf(&printer->text, "%s", as_json ? "]\n" : "");
    if (lookup->left_out)
        say("left out %s without a vector; the view records says why", as_things(lookup->left_out, "region").text);
    return print_text(&printer->text, error);
}

enum status command_get(const struct arguments *arguments, struct error *error) {
    struct collection *collection;
    const struct collection_request request = flags_collection(arguments, false);
    TRY(collection_open(&request, console_listener(), &collection, error));
    struct printer printer = {.shape = collection->shape, .before = "["};
    struct lookup lookup = {collection, arguments->values[FLAG_MEAN], !request.pooling,
                            arguments->values[FLAG_JSON] ? print_objects : print_lines, .context = &printer};
    const enum status status = print_all(arguments, &lookup, &printer, error);
    text_free(&printer.text);
    collection_close(collection);
    return status;
}
