// Quoting is that of spreadsheets: a quote opens a cell only at its start, and two within it stand for one.
#include "io/table/row.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "io/text/encoding.h"

// Takes the next cell off *rest, which is NULL after the last.
static char *take_cell(char **rest, char separator) {
    char *at = *rest;
    while (*at != '\t' && space_length(at))
        at += space_length(at);
    char *cell = at, *to = at, *end = at; // `end` follows the last character that is not a space
    bool quoted = *at == '"' && strchr(at + 1, '"');
    for (at += quoted; *at && (quoted || *at != separator);) {
        if (quoted && *at == '"' && *++at != '"') {
            quoted = false;
            continue;
        }
        const int space = space_length(at);
        for (int i = 0; i < (space ? space : 1); i++)
            *to++ = *at++;
        end = space ? end : to;
    }
    *rest = *at ? at + 1 : NULL;
    *end = 0;
    return cell;
}

bool row_split(struct row *row, const struct line *line, char separator) {
    *row = (struct row){row->cells, 0, separator, line->number, line->offset, row->text};
    row->cells.count = row->text.length = 0;
    text_add(&row->text, line->text, line->length);
    for (char *rest = row->text.failed ? NULL : row->text.data; rest;) {
        const char **cell = ARRAY_ADD(&row->cells);
        if (!cell)
            return false;
        *cell = take_cell(&rest, separator);
        row->count = **cell ? (int)row->cells.count : row->count;
    }
    return !row->text.failed;
}

bool row_ends_in_quotes(const char *line, bool open) {
    for (const char *at = line; (at = strchr(at, '"')); at++)
        open = !open && (at == line || strchr("\t,;\"", at[-1]));
    return open;
}

const char *row_cell(const struct row *row, int column) {
    return column >= 0 && column < row->count ? row->cells.items[column] : "";
}

// `word` ends at a space or a NUL.
static bool is_word(const char *text, const char *word) {
    for (text += strspn(text, " _-.()#"); *word > ' ' && tolower((unsigned char)*text) == *word; word++)
        text += 1 + strspn(text + 1, " _-.()#\n");
    return !*text && *word <= ' ';
}

static const char *next_word(const char *word) {
    word += strcspn(word, " ");
    return word + (*word == ' ');
}

bool is_one_of(const char *text, const char *words) {
    while (*words && !is_word(text, words))
        words = next_word(words);
    return *words;
}

int row_find(const struct row *row, const char *titles) {
    for (; *titles; titles = next_word(titles)) {
        for (int column = 0; column < row->count; column++) {
            if (is_word(row_cell(row, column), titles))
                return column;
        }
    }
    return NO_COLUMN;
}

bool is_column_number(const char *name) {
    int64_t number;
    return name && parse_integer(name, 1, 1 << 20, &number);
}

int row_find_named(const struct row *row, const char *name) {
    if (is_column_number(name)) {
        const size_t number = strtoul(name, NULL, 10);
        return number <= row->cells.count ? (int)number - 1 : NO_COLUMN;
    }
    for (int any_case = 0; any_case < 2; any_case++) {
        for (int column = 0; column < row->count; column++) {
            if (!(any_case ? strcasecmp : strcmp)(row_cell(row, column), name))
                return column;
        }
    }
    return NO_COLUMN;
}

bool parse_position(const char *cell, int64_t *position) {
    const int whole = (int)strcspn(cell, ".");
    return (!cell[whole] || !cell[whole + 1 + strspn(cell + whole + 1, "0")]) &&
           parse_integer(phrase_format("%.*s", whole, cell).text, -INT64_MAX / 4, INT64_MAX / 4, position);
}

void row_free(struct row *row) {
    free(row->cells.items);
    text_free(&row->text);
    *row = (struct row){0};
}
