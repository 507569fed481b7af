// Reads a record's header into its id and description.
#include <string.h>

#include "io/sequence/parser.h"
#include "io/text/encoding.h"

enum { LONGEST_WORD = 25 }; // a longer line of letters is a sequence, and no description

// The id is the first word, and the description is the rest without outer spaces.
static void split_header(char *at, char *end, struct sequence_record *record) {
    while (space_length(at))
        at += space_length(at);
    while (end > at && (space_length(end - 1) || (end - at > 1 && space_length(end - 2) == 2)))
        end -= space_length(end - 1) ? 1 : 2;
    *end = 0;
    for (record->id = at; *at && !space_length(at);)
        at++;
    for (end = at; space_length(at);)
        at += space_length(at);
    *end = 0;
    record->description = at;
}

// Adds the rest of the line to the raw header, and leaves the line's end.
static void read_header_line(struct sequence_reader *r) {
    struct text *raw = &r->raw_header;
    text_add(raw, "", 0);
    while (!ends_line(peek(r))) {
        const unsigned char *from = r->at;
        while (r->at < r->end && !ends_line(*r->at))
            r->at++;
        text_add(raw, from, r->at - from);
        if (raw->length > LONGEST_HEADER)
            fail(r, STATUS_BAD_INPUT, r->line, "a header is longer than the limit of 1 MiB; are line ends missing?");
    }
    if (raw->failed)
        fail(r, STATUS_NO_MEMORY, r->line, "out of memory");
}

void header_decode(struct sequence_reader *r) {
    const struct text *raw = &r->raw_header;
    const size_t type = r->is_pir ? 3 : 0;
    r->header.length = 0;
    if (r->failure.status == STATUS_OK && !raw->failed)
        text_add_decoded(&r->header, raw->data + type, raw->length - type);
    if (raw->failed || r->header.failed || !text_reserve(&r->letters, 0))
        fail(r, STATUS_NO_MEMORY, r->line, "out of memory");
    if (r->failure.status == STATUS_OK)
        split_header(r->header.data, r->header.data + r->header.length, &r->record);
}

// As in >P1;id. USEARCH writes >P1;size=3 for an id P1.
static bool has_pir_type(const struct text *header) {
    return header->length > 3 && header->data[2] == ';' && !strchr(header->data, '=') &&
           is_one_of(phrase_format("%.2s", header->data).text, "p1 f1 d1 dl dc rl rc n1 n3 xx");
}

// The line below a PIR header is a description. In a FASTA file whose id only looks like PIR's, it is sequence.
static void read_pir_description(struct sequence_reader *r) {
    struct text *raw = &r->raw_header;
    const size_t header = raw->length;
    text_add(raw, " ", 1);
    read_header_line(r);
    if (r->failure.status != STATUS_OK)
        return;
    const char *line = raw->data + header + 1;
    const size_t length = raw->length - header - 1;
    const bool is_letters = length && (strspn(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ*-") == length ||
                                       strspn(line, "abcdefghijklmnopqrstuvwxyz*-") == length);
    const bool may_be_sequence = is_letters && (length > LONGEST_WORD || line[length - 1] == '*');
    take_line_end(r);
    r->is_pir = !may_be_sequence && !(is_letters && (peek(r) == '>' || peek(r) == END));
    if (!r->is_pir) {
        raw->length = header;
        header_decode(r);
        letters_read_text(r, line, length, r->text_line);
        keep_text(r, "\n", 1);
        return;
    }
    if (!r->told_of_pir)
        remarks_add(r->source.remarks, r->source.path, r->record.line,
                    "read as PIR, so the line below such a header is a description");
    r->record.reread = r->told_of_pir = true;
    r->text_line = r->line;
    header_decode(r);
}

void header_read(struct sequence_reader *r) {
    struct text *raw = &r->raw_header;
    read_header_line(r);
    take_line_end(r);
    raw->length -= r->quoted && raw->length && raw->data[raw->length - 1] == '"';
    r->text_line = r->line;
    if (r->marker == '>' && has_pir_type(raw) && peek(r) != '>')
        read_pir_description(r);
    else
        header_decode(r);
}

void header_trim(struct sequence_reader *r) {
    struct text *raw = &r->raw_header;
    const size_t length = raw->length;
    while (raw->length > 3 * (size_t)r->is_pir && strchr(",;\" ", raw->data[raw->length - 1]))
        raw->length--;
    r->record.reread |= raw->length < length;
    header_decode(r);
}
