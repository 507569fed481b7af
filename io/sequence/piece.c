// The lines are ";rules", ";input" for each input, three for each record, and ";split". Fields are parted by tabs.
#include "io/sequence/piece.h"

#include <errno.h>
#include <fcntl.h>
#include <htslib/bgzf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/text/lines.h"

enum { ORDINAL, ORIGIN, LINE, LENGTH, UNKNOWN, START, STRAND, FINGERPRINT, NUMBERS };

static void add_field(struct text *text, const char *field) {
    text_add(text, "\t", 1);
    text_add_cell(text, field ? field : "", "");
}

void piece_add_head(struct text *text, const char *rules, const struct manifest *manifest) {
    text_printf(text, ";rules\t%s\n", rules);
    for (size_t i = 0; i < manifest->paths.count; i++) {
        text_printf(text, ";input\t");
        for (const unsigned char *at = (const unsigned char *)manifest->paths.items[i]; *at; at++) // may not be UTF-8
            text_printf(text, *at < ' ' || *at > '~' || *at == '%' ? "%%%02X" : "%c", *at);
        text_add(text, "\n", 1);
    }
}

void piece_add_record(struct text *text, const struct record *r) {
    text_printf(text, ";record\t%" PRId64 "\t%d\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%d\t%" PRId64,
                r->ordinal, r->origin, r->line, r->length, r->unknown, r->start, (int)r->strand,
                (int64_t)r->fingerprint);
    add_field(text, r->name);
    add_field(text, r->note);
    text_printf(text, "\n>%s %s\n", r->id, r->description);
    text_add(text, r->usable ? r->letters : "", r->usable ? r->length : 0);
    text_add(text, "\n", 1);
}

void piece_add_tail(struct text *text, const struct manifest *manifest) {
    text_printf(text, ";split\t%s\n", manifest->split.text);
}

// htslib closes the descriptor that it is given, so it gets a copy.
static bool compress_onto(int descriptor, const struct text *text) {
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    BGZF *file = copy < 0 ? NULL : bgzf_dopen(copy, "w1");
    const bool written = file && bgzf_write(file, text->data, text->length) == (ssize_t)text->length;
    return file && bgzf_close(file) == 0 && written;
}

enum status piece_append(const char *path, const struct text *text, bool last, struct error *error) {
    if (text->failed)
        return FAIL_NO_MEMORY(error);
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    const bool written = descriptor >= 0 && compress_onto(descriptor, text) && (!last || fsync(descriptor) == 0);
    if (descriptor >= 0 && close(descriptor) == 0 && written)
        return STATUS_OK;
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
}

struct piece_reader {
    const char *rules;
    struct manifest *manifest;
    piece_visitor *visit;
    void *context;
    struct text fields, header; // of the record whose letters come next
};

#define DAMAGED(error) FAIL(error, STATUS_BAD_INPUT, "this piece is damaged; submit the job again")

static enum status take_record(struct piece_reader *reader, const struct line *line, struct error *error) {
    int64_t n[NUMBERS];
    char *rest = reader->fields.data, *description = reader->header.data;
    for (int i = 0; i < NUMBERS; i++) {
        if (!rest || !parse_integer(strsep(&rest, "\t"), i == FINGERPRINT ? INT64_MIN : 0, INT64_MAX, &n[i]))
            return DAMAGED(error);
    }
    char *name = strsep(&rest, "\t"), *id = strsep(&description, " ");
    if (!rest || !description || (size_t)n[ORIGIN] >= reader->manifest->paths.count || n[STRAND] > STRAND_BOTH ||
        (line->length && line->length != (size_t)n[LENGTH]))
        return DAMAGED(error);
    struct record record = {
        .id = id,
        .description = description,
        .name = *name ? cell_decode(name) : NULL,
        .note = *rest ? cell_decode(rest) : NULL,
        .line = n[LINE],
        .length = n[LENGTH],
        .unknown = n[UNKNOWN],
        .start = n[START],
        .strand = (enum strand)n[STRAND],
        .usable = line->length > 0,
        .fingerprint = (uint64_t)n[FINGERPRINT],
        .ordinal = n[ORDINAL],
        .origin = (int)n[ORIGIN],
        .letters = line->length ? line->text : NULL,
        .path = reader->manifest->paths.items[n[ORIGIN]],
    };
    reader->fields.length = reader->header.length = 0;
    return reader->visit(reader->context, &record, line->offset, error);
}

static enum status take_header(struct piece_reader *reader, const struct line *line, struct error *error) {
    if (line->length < 2 || line->text[0] != '>')
        return DAMAGED(error);
    text_add(&reader->header, line->text + 1, line->length - 1);
    return reader->header.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static enum status check_rules(const struct piece_reader *reader, const char *kind, const char *rules,
                               struct error *error) {
    if (strcmp(kind, ";rules") != 0)
        return DAMAGED(error);
    if (strcmp(rules, reader->rules) != 0)
        return FAIL(error, STATUS_USAGE, "the piece was planned for \"%s\", and these options mean \"%s\"", rules,
                    reader->rules);
    return STATUS_OK;
}

static enum status take_line(void *context, struct line *line, struct error *error) {
    struct piece_reader *reader = context;
    if (reader->header.length)
        return take_record(reader, line, error);
    if (reader->fields.length)
        return take_header(reader, line, error);
    char *value = line->text;
    const char *kind = strsep(&value, "\t");
    if (!value)
        return DAMAGED(error);
    if (line->number == 1)
        return check_rules(reader, kind, value, error);
    if (!strcmp(kind, ";input"))
        return manifest_add(reader->manifest, cell_decode(value)) ? STATUS_OK : FAIL_NO_MEMORY(error);
    if (!strcmp(kind, ";split"))
        reader->manifest->split = phrase_format("%s", value);
    else if (!strcmp(kind, ";record"))
        text_add(&reader->fields, value, strlen(value));
    else
        return DAMAGED(error);
    return reader->fields.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

enum status piece_read(const char *path, const char *rules, struct manifest *manifest, piece_visitor *visit,
                       void *context, struct error *error) {
    struct piece_reader reader = {rules, manifest, visit, context, {0}, {0}};
    const enum status status = lines_read(path, 1 << 28, take_line, &reader, error);
    text_free(&reader.fields);
    text_free(&reader.header);
    if (status == STATUS_OK && !*manifest->split.text)
        return FAIL(error, STATUS_BAD_INPUT, "%s is cut short; submit the job again", path);
    return status;
}
