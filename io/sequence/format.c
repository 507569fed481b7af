// Any text may stand above a FASTA file's first header, so another format counts only where no header is in sight.
#include "io/sequence/format.h"

#include <string.h>

#include "io/text/remarks.h"

#define NO_HEADER "not a FASTA or FASTQ file: no line starts with '>' or '@'"

enum { SHORTEST_STRAY_SEQUENCE = 10 };

// `code` is Biopython's name for it.
static const struct format {
    const char *start, *name, *code;
} FORMATS[] = {
    {"# STOCKHOLM", "a Stockholm alignment", "stockholm"},
    {"CLUSTAL", "a Clustal alignment", "clustal"},
    {"MUSCLE (", "a Clustal alignment", "clustal"},
    {"PROBCONS ", "a Clustal alignment", "clustal"},
    {"LOCUS  ", "a GenBank file", "genbank"},
    {"#NEXUS", "a NEXUS alignment", "nexus"},
    {"ID   ", "a UniProt text file", "swiss"},
    {"ID   ", "an EMBL file", "embl"}, // the one before, if its line ends in BP
};

struct first_lines {
    int64_t count, bare;  // that are not blank, and of those the ones with only a sequence's letters
    int64_t header;       // the first line that may be one, or 0
    bool has_sure_header; // a '>' that is not indented
    int64_t stray;        // the first line of sequence above the header, or 0
    bool is_complex;      // ColabFold starts with the lengths of several chains, as in #20,21<tab>1,1
    const struct format *format;
    int64_t format_line;
};

static void note_line(struct first_lines *seen, const struct line *line) {
    const char *text = line->text + strspn(line->text, " \t\"");
    if (!*text)
        return;
    seen->count++;
    seen->bare += !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz*-\"")];
    seen->header = !seen->header && (*text == '>' || *text == '@') ? line->number : seen->header;
    const size_t capitals = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ*"), lengths = strspn(text + 1, "0123456789,");
    if (!seen->header && !seen->stray && capitals >= SHORTEST_STRAY_SEQUENCE && !text[capitals])
        seen->stray = line->number;
    seen->is_complex |= seen->count == 1 && *text == '#' && text[1 + lengths] == '\t' && memchr(text, ',', lengths);
    seen->has_sure_header |= *line->text == '>';
    for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS && !seen->format; i++) {
        if (!strncmp(text, FORMATS[i].start, strlen(FORMATS[i].start))) {
            seen->format = &FORMATS[i + (!strcmp(FORMATS[i].code, "swiss") && strstr(text, " BP."))];
            seen->format_line = line->number;
        }
    }
}

static enum status read_first_lines(struct text_stream *stream, struct first_lines *seen, struct error *error) {
    struct line_reader lines = {.longest = SIZE_MAX};
    struct line line;
    bool is_all;
    enum status status = text_stream_sample(stream, &lines.stream, &is_all, error);
    while (status == STATUS_OK && !(seen->header && seen->count == 1) &&
           (status = lines_next(&lines, &line, error)) == STATUS_OK && line.text)
        note_line(seen, &line);
    text_stream_close(lines.stream);
    lines_free(&lines);
    return status;
}

// An id may start with '>' too, but then no row is a sequence alone. The last row of the sample may be cut.
static enum status has_only_wide_rows(struct table *table, bool *wide, struct error *error) {
    const struct row *row;
    size_t rows = 0, narrow = 0, last_narrow = 0;
    for (;; rows++) {
        TRY(table_peek(table, rows, &row, error));
        if (!row)
            break;
        narrow += last_narrow = row->count < 2;
    }
    *wide = table->titles.count > 1 && narrow <= (rows > 2 ? last_narrow : 0);
    return STATUS_OK;
}

// A failure to find the columns shows again when the whole file is opened as a table.
static enum status try_table(const char *path, struct text_stream *sample, struct sequence_columns columns,
                             const struct first_lines *seen, bool *is_table, struct error *if_headless,
                             struct error *error) {
    struct sequence_table trial;
    enum status status = sequence_table_open(&trial, path, sample, columns, NULL, error);
    status = status == STATUS_BAD_INPUT ? STATUS_OK : status;
    *is_table = trial.table.titles.count || columns.sequence;
    if (status == STATUS_OK && *is_table && seen->header)
        status = has_only_wide_rows(&trial.table, is_table, error);
    *is_table &= !seen->header || trial.table.titles.line < seen->header;
    struct error as_table = {STATUS_BAD_INPUT, ""};
    if (status == STATUS_OK && table_list_columns(&trial.table, &as_table) == STATUS_BAD_INPUT && *as_table.text)
        error_format(if_headless, STATUS_BAD_INPUT,
                     NO_HEADER ". If it is a table, name its columns with ‹sequence-column› and ‹id-column›, by title "
                               "or by number%s",
                     as_table.text);
    sequence_table_close(&trial);
    return status;
}

enum status format_find(const struct sequence_source *source, struct text_stream *stream, bool *is_table,
                        struct error *if_headless, struct error *error) {
    const char *path = source->path;
    struct first_lines seen = {0};
    *is_table = false;
    TRY(input_locate(read_first_lines(stream, &seen, error), path, 1, error));
    error_format(if_headless, STATUS_BAD_INPUT, NO_HEADER "; %s",
                 seen.count > 1 && seen.bare == seen.count
                     ? "if it has one sequence a line, pass ‹sequence-column› 1, and if all its lines are one "
                       "sequence, put a header line such as >name above them"
                     : "a sequence needs a header line such as >name");
    if (!seen.count || (seen.header && seen.count == 1))
        return STATUS_OK;
    if (seen.format && !seen.has_sure_header)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%lld: this is %s, which is not read; with Biopython (pip install biopython), this makes FASTA "
                    "of it: gzip -dcf FILE | python3 -c \"import sys, Bio.SeqIO as s; s.convert(sys.stdin, '%s', "
                    "sys.stdout, 'fasta')\" > converted.fasta",
                    input_name(path), (long long)seen.format_line, seen.format->name, seen.format->code);
    struct text_stream *sample;
    bool is_all;
    TRY(text_stream_sample(stream, &sample, &is_all, error));
    const enum status status = try_table(path, sample, source->columns, &seen, is_table, if_headless, error);
    text_stream_close(sample);
    if (seen.header && seen.stray && !*is_table)
        remarks_add(source->remarks, path, seen.stray,
                    "this sequence is left out, since no header is above it; does one have a missing '>'?");
    if (seen.is_complex)
        remarks_add(
            source->remarks, path, 1,
            "this is ColabFold's alignment of a complex, so a paired row has joined chains and gets one vector");
    return status;
}
