// A line of BED has a contig, a start from 0 and an end, and then perhaps a name, a score and a strand. Other layouts
// are told by their titles, or by the column that holds nothing but strands.
#include "io/table/bed.h"

#include <string.h>

#include "io/table/table.h"
#include "io/text/remarks.h"

enum { CONTIG, START, END, NAME, SCORE, STRAND, MOST_COLUMNS = 32 };

#define START_TITLES "start chromstart startposition txstart"
#define END_TITLES "end chromend stop endposition txend"

struct bed {
    struct table table;
    int contig, start, end, name, strand, width;
    bool from_one, has_titled_strand;
};

static enum row_kind judge(void *context, const struct row *row) {
    int64_t position;
    (void)context;
    if (parse_position(row_cell(row, START), &position) && *row_cell(row, END))
        return ROW_DATA;
    const int start = row_find(row, START_TITLES);
    return start == START || (start > START && row_find(row, END_TITLES) >= 0) ? ROW_TITLES : ROW_OTHER;
}

static bool is_preamble(const struct row *row) {
    const char *first = row_cell(row, 0);
    return is_one_of(phrase_format("%.*s", (int)strcspn(first, " "), first).text, "track browser");
}

// '+', '-', '.' for none, or 0 if it is no strand. Words and numbers count only under a title.
static char strand_of(const char *cell, bool titled) {
    if (!*cell || !strcmp(cell, ".") || !strcmp(cell, "*") || (titled && is_one_of(cell, "na nan 0")))
        return '.';
    if (!strcmp(cell, "-") || !strcmp(cell, "\u2212") || !strcmp(cell, "\u2013") ||
        (titled && (!strcmp(cell, "-1") || is_one_of(cell, "minus reverse"))))
        return '-';
    return !strcmp(cell, "+") || (titled && (!strcmp(cell, "+1") || is_one_of(cell, "1 plus forward"))) ? '+' : 0;
}

static bool names_a_strand(const char *cell, int column) {
    return (strand_of(cell, false) && *cell && *cell != '.') ||
           (column > NAME && is_one_of(cell, "plus minus forward reverse"));
}

// The sixth column if it names any strand, or else the first that has nothing else.
static enum status find_strand(struct bed *bed, struct error *error) {
    bool some[MOST_COLUMNS] = {0}, other[MOST_COLUMNS] = {0};
    int64_t minus_one[MOST_COLUMNS] = {0}; // the first line with -1, or -1 once the column has any cell but 1 or -1
    const struct row *row;
    for (size_t i = 0;; i++) {
        TRY(table_peek(&bed->table, i, &row, error));
        if (!row)
            break;
        for (int column = bed->end + 1; column < row->count && column < MOST_COLUMNS && !is_preamble(row); column++) {
            const char *cell = row_cell(row, column);
            *(names_a_strand(cell, column) ? &some[column] : &other[column]) |= *cell && strcmp(cell, ".") != 0;
            if (!strcmp(cell, "-1"))
                minus_one[column] = minus_one[column] ? minus_one[column] : row->line;
            else if (strcmp(cell + (*cell == '+'), "1") != 0)
                minus_one[column] = -1;
        }
    }
    bed->strand = bed->end == END && (some[STRAND] || other[STRAND] || !bed->table.titles.count) ? STRAND : NO_COLUMN;
    for (int column = MOST_COLUMNS - 1; column >= NAME && !some[STRAND]; column--)
        bed->strand = some[column] && !other[column] ? column : bed->strand;
    for (int column = NAME; column < MOST_COLUMNS && !(bed->strand >= 0 && some[bed->strand]); column++) {
        if (minus_one[column] > 0 && column != bed->strand)
            remarks_add(bed->table.remarks, bed->table.path, minus_one[column],
                        "column %d has only 1 and -1, yet is not taken for the strand; if it is, write + and -",
                        column + 1);
    }
    return STATUS_OK;
}

// How much longer a row says that it is than the end less the start.
static int64_t excess_width(const struct bed *bed, const struct row *row, int column) {
    int64_t start, end, width;
    return parse_position(row_cell(row, bed->start), &start) && parse_position(row_cell(row, bed->end), &end) &&
                   parse_position(row_cell(row, column), &width)
               ? width - (end - start)
               : -1;
}

// GRanges writes seqnames, start, end, width and strand, and featureCounts' SAF has GeneID first. Both count from 1.
static enum status find_layout(struct bed *bed, struct error *error) {
    const struct row *titles = &bed->table.titles, *first;
    bed->start = titles->count ? row_find(titles, START_TITLES) : START;
    bed->end = row_find(titles, END_TITLES) >= 0 ? row_find(titles, END_TITLES) : END;
    bed->contig = row_find(titles, "seqnames chrom chr chromosome contig seqname seqid scaffold");
    bed->contig = bed->contig >= 0 ? bed->contig : bed->start - 1;
    bed->width = row_find(titles, "width");
    bed->strand = row_find(titles, "strand");
    bed->has_titled_strand = bed->strand >= 0;
    if (!bed->has_titled_strand)
        TRY(find_strand(bed, error));
    TRY(table_peek(&bed->table, 0, &first, error));
    if (!first)
        return STATUS_OK;
    if (!titles->count && bed->strand == SCORE && excess_width(bed, first, NAME) == 1)
        bed->width = NAME;
    bed->from_one = bed->width >= 0 ? excess_width(bed, first, bed->width) == 1 : row_find(titles, "seqnames") >= 0;
    const bool is_saf = row_find(titles, "geneid") == 0 && bed->start == 2 && bed->width < 0;
    bed->from_one |= is_saf;
    bed->name = is_saf ? 0 : row_find(titles, "name");
    if (bed->name < 0 && bed->end + 1 != bed->strand && bed->end + 1 != bed->width && bed->end + 1 != bed->contig)
        bed->name = bed->end + 1;
    if (bed->from_one)
        remarks_add(bed->table.remarks, bed->table.path, titles->count ? titles->line : first->line,
                    "read as a %s table, which counts from 1", is_saf ? "SAF" : "GRanges");
    else if (bed->start != START)
        remarks_add(bed->table.remarks, bed->table.path, titles->line, "took the starts to count from 0, as in BED");
    else if (bed->strand != STRAND && bed->strand >= 0 && !bed->has_titled_strand)
        remarks_add(bed->table.remarks, bed->table.path, first->line,
                    "took the strand from column %d; BED has it in column 6", bed->strand + 1);
    return STATUS_OK;
}

static enum status parse_region(const struct bed *bed, const struct row *row, struct region *region,
                                struct error *error) {
    const char *start = row_cell(row, bed->start), *end = row_cell(row, bed->end), *name = row_cell(row, bed->name);
    const char strand = strand_of(row_cell(row, bed->strand), bed->has_titled_strand);
    *region = (struct region){
        row_cell(row, bed->contig), *name && strcmp(name, ".") != 0 ? name : NULL,
        .reverse = strand == '-',   .reread = bed->from_one || bed->name != NAME || bed->strand != STRAND,
        .line = row->line,          .offset = row->offset};
    if (!*end)
        return FAIL(error, STATUS_BAD_INPUT, "a BED line needs a contig, a start and an end, with tabs between them");
    if (!parse_position(start, &region->start) || !parse_position(end, &region->stop))
        return FAIL(error, STATUS_BAD_INPUT,
                    "the start and the end are whole numbers from 0, not \"%.40s\" and \"%.40s\"%s", start, end,
                    strchr(start, '+') || strchr(end, '+') ? "; write them out in full, in R with options(scipen = 99)"
                                                           : "");
    region->start += !bed->from_one;
    if (bed->from_one && bed->width >= 0 && excess_width(bed, row, bed->width) != 1)
        return FAIL(error, STATUS_BAD_INPUT, "the width is not that of a GRanges table, which the lines above are");
    if (!strand)
        return FAIL(error, STATUS_BAD_INPUT, "column %d is the strand: +, - or a dot, not \"%.40s\"", bed->strand + 1,
                    row_cell(row, bed->strand));
    for (int column = NAME; column < STRAND && !*row_cell(row, bed->strand); column++) {
        if (!strcmp(row_cell(row, column), "-"))
            return FAIL(error, STATUS_BAD_INPUT, "column %d looks like a strand, but not in other lines", column + 1);
    }
    return STATUS_OK;
}

static enum status read_regions(struct bed *bed, region_visitor *visit, void *context, struct error *error) {
    TRY(table_open(&bed->table, NULL, error));
    TRY(find_layout(bed, error));
    for (bool any = false;;) {
        const struct row *row;
        struct region region;
        TRY(table_next(&bed->table, &row, error));
        if (!row)
            return any ? STATUS_OK
                       : FAIL(error, STATUS_BAD_INPUT, "%s: there are no regions in it", input_name(bed->table.path));
        if (is_preamble(row))
            continue;
        TRY(input_locate(parse_region(bed, row, &region, error), bed->table.path, row->line, error));
        TRY(input_locate(visit(context, &region, error), bed->table.path, row->line, error));
        any = true;
    }
}

enum status bed_read(const char *path, region_visitor *visit, void *context, struct text *remarks,
                     struct error *error) {
    struct bed bed = {.table = {path, {judge, .is_loose = true}, .remarks = remarks}, .name = NO_COLUMN};
    const enum status status = read_regions(&bed, visit, context, error);
    table_close(&bed.table);
    return status;
}
