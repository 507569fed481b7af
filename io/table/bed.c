// A line has a contig, a start from 0 and an end, and then perhaps a name, a score and a strand.
#include "io/table/bed.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

enum { CONTIG, START, END, NAME, SCORE, STRAND, COLUMNS };

struct bed {
    region_visitor *visit;
    void *context;
    int64_t regions;
};

static bool is_preamble(const char *const *fields, bool first) {
    const char *word = fields[CONTIG];
    const size_t length = strcspn(word, " ");
    const bool titles = first && (!strcasecmp(fields[START], "start") || !strcasecmp(fields[START], "chromStart"));
    return (!*word && !*fields[START]) || *word == '#' || titles || (length == 5 && !strncmp(word, "track", 5)) ||
           (length == 7 && !strncmp(word, "browser", 7));
}

// pandas may write 100.0. An exponent is refused, since it may have been rounded.
static bool parse_position(const char *field, int64_t *position) {
    const int whole = (int)strcspn(field, ".");
    return (!field[whole] || !field[whole + 1 + strspn(field + whole + 1, "0")]) &&
           parse_integer(phrase_format("%.*s", whole, field).text, 0, INT64_MAX / 2, position);
}

static enum status take_line(void *context, struct line *line, struct error *error) {
    struct bed *bed = context;
    const char *fields[COLUMNS];
    const char separator = strchr(line->text, '\t') ? '\t' : ' ';
    char *rest = line->text;
    for (int i = 0; i < COLUMNS; i++)
        fields[i] = rest ? line_field(&rest, separator) : "";
    if (is_preamble(fields, !bed->regions))
        return STATUS_OK;

    const bool named = *fields[NAME] && strcmp(fields[NAME], ".") != 0;
    struct region region = {fields[CONTIG], named ? fields[NAME] : NULL, .reverse = !strcmp(fields[STRAND], "-"),
                            .line = line};
    if (!*fields[END])
        return FAIL(error, STATUS_BAD_INPUT, "a BED line needs a contig, a start and an end, with tabs between them");
    if (!parse_position(fields[START], &region.start) || !parse_position(fields[END], &region.stop))
        return FAIL(error, STATUS_BAD_INPUT,
                    "the start and the end are whole numbers from 0, not \"%.40s\" and \"%.40s\"%s", fields[START],
                    fields[END],
                    strchr(fields[START], '+') || strchr(fields[END], '+')
                        ? "; write them out in full, in R with options(scipen = 99)"
                        : "");
    if (region.stop <= region.start++)
        return FAIL(error, STATUS_BAD_INPUT, "the end, %s, is not past the start, %s", fields[END], fields[START]);
    if (*fields[STRAND] && (fields[STRAND][1] || !strchr("+-.", *fields[STRAND])))
        return FAIL(error, STATUS_BAD_INPUT, "the sixth column is the strand: +, - or a dot, not \"%.40s\"",
                    fields[STRAND]);
    bed->regions++;
    return bed->visit(bed->context, &region, error);
}

enum status bed_read(const char *path, region_visitor *visit, void *context, struct error *error) {
    struct bed bed = {visit, context, 0};
    TRY(lines_read(path, 1 << 20, take_line, &bed, error));
    return bed.regions ? STATUS_OK : FAIL(error, STATUS_BAD_INPUT, "%s: there are no regions in it", path);
}
