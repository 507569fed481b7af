// Tables may have commas, semicolons or tabs, quotes, and cells that go over several lines.
#include "io/table/mutations.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "io/sequence/reader.h"
#include "io/text/lines.h"

struct table {
    struct mutation_list *list;
    struct text row; // its lines so far, while a quoted cell is open
    int64_t line;    // of the row's first
    char separator;  // 0 until the first row has been seen
    int column;

    // Why the first row is no mutation. It is the error, unless a row of titles follows.
    struct error preamble;
    int64_t preamble_line;
};

static const char *const TITLES[] = {"mutant", "mutation", "mutants", "mutations", "variant"}; // the best first

// Reads one substitution off the front of *at.
static bool parse_substitution(const char **at, struct substitution *to) {
    char *end;
    if (!isalpha((unsigned char)(*at)[0]) || !isdigit((unsigned char)(*at)[1 + ((*at)[1] == '-')]))
        return false;
    *to = (struct substitution){strtoll(*at + 1, &end, 10), (char)toupper(**at), 0};
    to->to = *end == '=' ? to->from : (char)toupper((unsigned char)*end);
    *at = end + (*end != 0);
    return isalpha((unsigned char)to->to) && llabs(to->position / 2) < INT32_MAX;
}

static enum status add_mutation(struct table *table, const char *name, struct error *error) {
    struct mutation_list *list = table->list;
    struct mutation *mutation = ARRAY_ADD(&list->mutations);
    if (!mutation || !(mutation->name = strdup(name)))
        return FAIL_NO_MEMORY(error);
    mutation->line = table->line;
    mutation->first = list->substitutions.count;
    if (!strcasecmp(name, "wt") || !strcasecmp(name, "wildtype"))
        return STATUS_OK;
    for (const char *at = name;; at += strspn(at, ":,;+/ ")) {
        struct substitution *substitution = ARRAY_ADD(&list->substitutions);
        if (!substitution)
            return FAIL_NO_MEMORY(error);
        if (!parse_substitution(&at, substitution) || (*at && !strchr(":,;+/ ", *at)))
            return FAIL(error, STATUS_BAD_INPUT, "\"%.60s\" is not a substitution like H24C, or several like A1G:K5R",
                        name);
        mutation->count++;
        if (!*at)
            return STATUS_OK;
    }
}

// Looks for a title among the row's cells, with each separator in turn.
static enum status find_title(struct table *table, bool *found, struct error *error) {
    for (size_t title = 0; title < sizeof TITLES / sizeof *TITLES && !*found; title++) {
        for (const char *separator = "\t,;"; *separator && !*found; separator++) {
            char *copy = strdup(table->row.data), *rest = copy;
            if (!copy)
                return FAIL_NO_MEMORY(error);
            for (table->column = 0; rest && !(*found = !strcasecmp(line_field(&rest, *separator), TITLES[title]));)
                table->column++;
            table->separator = strchr(table->row.data, *separator) ? *separator : '\t';
            free(copy);
        }
    }
    return STATUS_OK;
}

// Without a title, the mutations are the first cells. Those with a comma between two substitutions are one cell.
static void choose_separator(struct table *table) {
    const char *next = strpbrk(table->row.data, "\t,;"), *after = next ? next + 1 : "";
    struct substitution unused;
    table->separator = next && !parse_substitution(&after, &unused) ? *next : '\t';
    table->column = 0;
}

static enum status take_cell(struct table *table, struct error *error) {
    char *rest = table->row.data;
    const char *cell = "";
    for (int column = 0; column <= table->column; column++)
        cell = rest ? line_field(&rest, table->separator) : "";
    return add_mutation(table, cell, error);
}

// Either it starts a list, or it is text above a table.
static enum status take_untitled_row(struct table *table, struct error *error) {
    if (!table->preamble_line) {
        choose_separator(table);
        const enum status status = take_cell(table, error);
        if (status != STATUS_BAD_INPUT)
            return status;
        table->preamble = *error;
        table->preamble_line = table->line;
        mutations_free(table->list);
    }
    table->separator = 0;
    table->column = 0;
    return STATUS_OK;
}

static enum status take_row(struct table *table, struct error *error) {
    const char *start = table->row.data + strspn(table->row.data, " \t,;\"");
    if (!*start || (*start == '#' && !table->column) || (!table->separator && !strncmp(start, "sep=", 4)))
        return STATUS_OK;
    if (!table->separator) {
        bool found = false;
        TRY(find_title(table, &found, error));
        return found ? STATUS_OK : take_untitled_row(table, error);
    }
    return take_cell(table, error);
}

static bool has_open_quote(const char *at) {
    bool open = false;
    for (const char *start = at; (at = strchr(at, '"')); at++) // only a quote at a cell's start opens one
        open = !open && (at == start || strchr("\t,;\"", at[-1]));
    return open;
}

static enum status take_line(void *context, struct line *line, struct error *error) {
    struct table *table = context;
    table->line = table->row.length ? table->line : line->number;
    text_add(&table->row, line->text, line->length);
    if (table->row.failed)
        return FAIL_NO_MEMORY(error);
    if (has_open_quote(table->row.data))
        return table->row.length < 1 << 20
                   ? STATUS_OK
                   : FAIL(error, STATUS_BAD_INPUT, "a quote on line %lld is never closed", (long long)table->line);
    const enum status status = take_row(table, error);
    table->row.length = 0;
    return status;
}

enum status mutations_read(const char *path, struct mutation_list *list, struct error *error) {
    struct table table = {.list = list};
    struct substitution typed;
    const char *rest = path;
    if (parse_substitution(&rest, &typed) && !strpbrk(rest, "./") && access(path, F_OK) != 0)
        return FAIL(error, STATUS_USAGE,
                    "‹mutations› takes a file; to type them, use: echo %s | fatseq score ... ‹mutations› -", path);
    const enum status status = lines_read(path, 1 << 24, take_line, &table, error);
    const bool unfinished = table.row.length;
    text_free(&table.row);
    TRY(status);
    if (unfinished)
        return FAIL(error, STATUS_BAD_INPUT, "%s:%lld: a quote is never closed", path, (long long)table.line);
    if (table.preamble_line && !table.separator)
        return FAIL(error, STATUS_BAD_INPUT, "%s:%lld: %s; a table needs a column named mutant", input_name(path),
                    (long long)table.preamble_line, table.preamble.text);
    return list->mutations.count ? STATUS_OK : FAIL(error, STATUS_BAD_INPUT, "%s: there are no mutations in it", path);
}

void mutations_free(struct mutation_list *list) {
    for (size_t i = 0; i < list->mutations.count; i++)
        free(list->mutations.items[i].name);
    free(list->mutations.items);
    free(list->substitutions.items);
    *list = (struct mutation_list){0};
}
