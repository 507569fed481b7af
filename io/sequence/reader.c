// The FASTA and FASTQ parser.
#include "io/sequence/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"
#include "io/text/encoding.h"
#include "io/text/stream.h"

enum {
    END = -1,
    LONGEST_HEADER = 1 << 20, // also the most text above the first header
    LARGEST_RECORD = 1 << 28, // bytes, beyond twice the letters that the caller wants
    SPILL = 1 << 16,          // letters gathered past `longest` before they are hashed and dropped
};

struct sequence_reader {
    XXH3_state_t hash;
    const char *path;
    struct text_stream *stream;
    const unsigned char *at, *end;
    struct error failure; // once set, the input seems to end
    int64_t line, ignored_lines;
    int64_t allowance; // bytes that may still be read before `too_much` is reported
    const char *too_much;

    int64_t longest;
    struct letter_sink sink;
    int marker;  // '>' or '@', once the first header has been found
    bool quoted; // the next header is in a spreadsheet's quotes
    bool joined; // the next header began in the middle of a line
    struct text raw_header, header, letters;
    size_t hashed;   // letters that have gone into `hash`
    int64_t dropped; // letters that are no longer held
    struct sequence_record record;
};

const char *input_name(const char *path) {
    return strcmp(path, "-") ? path : "standard input";
}

// Bytes and lines

static void fail(struct sequence_reader *r, enum status status, int64_t line, const char *cause) {
    if (r->failure.status == STATUS_OK)
        error_format(&r->failure, status, "%s:%" PRId64 ": %s", input_name(r->path), line, cause);
    r->at = r->end;
}

static int refill(struct sequence_reader *r) {
    struct error cause;
    size_t length = 0;
    if (r->allowance < 0)
        fail(r, STATUS_BAD_INPUT, r->line, r->too_much);
    if (r->failure.status != STATUS_OK)
        return END;
    const enum status status = text_stream_read(r->stream, &r->at, &length, &cause);
    r->end = r->at + length;
    r->allowance -= (int64_t)length;
    if (status != STATUS_OK)
        fail(r, status, r->line, cause.text);
    return r->at < r->end ? *r->at : END;
}

static inline int peek(struct sequence_reader *r) {
    return r->at < r->end ? *r->at : refill(r);
}

static bool take(struct sequence_reader *r, int byte) {
    const bool there = peek(r) == byte;
    r->at += there;
    return there;
}

static bool ends_line(int c) {
    return c == '\n' || c == '\r' || c == END;
}

static void take_line_end(struct sequence_reader *r) {
    const bool carriage_return = take(r, '\r'), line_feed = take(r, '\n');
    r->line += carriage_return || line_feed;
}

static void skip_line(struct sequence_reader *r) {
    while (!ends_line(peek(r)))
        r->at++;
    take_line_end(r);
}

// Takes one character, and says whether it is invisible: a space of any kind, a byte-order mark or DOS's end mark.
static bool take_character(struct sequence_reader *r) {
    const int c = *r->at++;
    if (c == 0xc2)
        return take(r, 0xa0) || take(r, 0xad);
    if (c == 0xef)
        return take(r, 0xbb) && take(r, 0xbf);
    if (c == 0xe3)
        return take(r, 0x80) && take(r, 0x80); // NOLINT(misc-redundant-expression): two bytes in turn
    if (c == 0xe2 && take(r, 0x80)) {
        const int last = peek(r);
        return ((last >= 0x80 && last <= 0x8f) || last == 0xaf) && take(r, last);
    }
    return c == ' ' || c == '\t' || c == '\v' || c == '\f' || c == 0xa0 || c == 0x1a;
}

static bool starts_comment(int c) {
    return c == ';' || c == '#' || c == '!';
}

// Sequences

static void hash_letters(struct sequence_reader *r) {
    (void)XXH3_64bits_update(&r->hash, r->letters.data + r->hashed, r->letters.length - r->hashed); // cannot fail
    r->hashed = r->letters.length;
}

static void pass_letters_on(struct sequence_reader *r) {
    if (r->letters.failed)
        fail(r, STATUS_NO_MEMORY, r->line, "out of memory");
    if (r->failure.status != STATUS_OK ||
        r->sink.take(r->sink.context, &r->record, r->letters.data, r->letters.length, &r->failure) != STATUS_OK)
        r->at = r->end;
    r->dropped += (int64_t)r->letters.length;
    r->hashed = r->letters.length = 0;
    r->allowance = LARGEST_RECORD;
}

// Takes the letters and stops that come next in the current block.
static void take_letters(struct sequence_reader *r) {
    if (r->sink.take && r->letters.length > SPILL) // not after the last letters, which may be final stops
        pass_letters_on(r);
    if (!text_reserve(&r->letters, r->end - r->at)) {
        fail(r, STATUS_NO_MEMORY, r->line, "out of memory");
        return;
    }
    char *out = r->letters.data + r->letters.length;
    const unsigned char *at = r->at;
    for (const unsigned char *end = r->end; at < end && ((unsigned)(*at & 0xdf) - 'A' < 26 || *at == '*'); at++)
        *out++ = (char)(*at == '*' ? '*' : *at & 0xdf);
    r->at = at;
    r->letters.length = out - r->letters.data;
    if (!r->sink.take && (int64_t)r->letters.length > r->longest + SPILL) {
        hash_letters(r);
        r->dropped += (int64_t)r->letters.length - r->longest;
        r->hashed = r->letters.length = r->longest;
    }
}

static int64_t letters_so_far(const struct sequence_reader *r) {
    return r->dropped + (int64_t)r->letters.length;
}

// Reads a line of sequence, and adds the characters that a FASTQ quality must match to *symbols. Returns true, having
// taken the '>', if a FASTA header starts in it.
static bool read_sequence_line(struct sequence_reader *r, int64_t *symbols) {
    const int64_t before = *symbols;
    for (int c; !ends_line(c = peek(r));) {
        const int64_t letters = letters_so_far(r);
        if ((unsigned)(c & 0xdf) - 'A' < 26 || c == '*') {
            take_letters(r);
            *symbols += letters_so_far(r) - letters;
        } else if (*symbols == before && starts_comment(c)) {
            break;
        } else if (!take_character(r)) {
            if (r->marker == '>' && (c == '>' || (c == '"' && take(r, '>')))) {
                r->joined = *symbols > before;
                r->quoted = c == '"';
                return true;
            }
            ++*symbols;
            if (r->sink.take && (c == '-' || c == '.' ? r->sink.keeps_gaps : c < '0' || c > '9')) {
                text_add(&r->letters, &(char){c == '.' ? '-' : (char)c}, 1);
            } else if (c == '-' || c == '.') {
                r->record.gaps++;
            } else if ((c < '0' || c > '9') && !r->record.stray.line) {
                r->record.stray.line = r->line;
                r->record.stray.residue = letters + 1;
                r->record.stray.byte = (unsigned char)c;
            }
        }
    }
    skip_line(r);
    return false;
}

// Each of these reads up to the next record, takes its marker, and says whether there was one.

static bool find_first_header(struct sequence_reader *r) {
    r->allowance = LONGEST_HEADER;
    r->too_much = "not a FASTA or FASTQ file: no line in its first MiB starts with '>' or '@'";
    for (bool first = true; peek(r) != END;) {
        const int c = peek(r);
        if (ends_line(c)) {
            take_line_end(r);
            first = true;
        } else if (c == 0) {
            fail(r, STATUS_BAD_INPUT, r->line, "not a FASTA or FASTQ file: it holds binary data");
        } else if (!take_character(r) && first) {
            r->quoted = c == '"' && take(r, '>');
            if (c == '>' || c == '@' || r->quoted) {
                r->marker = c == '@' ? '@' : '>';
                return true;
            }
            r->ignored_lines += !starts_comment(c);
            first = false;
        }
    }
    fail(r, STATUS_BAD_INPUT, 1,
         r->ignored_lines ? "not a FASTA or FASTQ file: no line starts with '>' or '@'; a sequence needs a header line "
                            "such as >name"
                          : "there are no records in it");
    return false;
}

static bool read_fasta_body(struct sequence_reader *r) {
    for (int64_t symbols = 0; peek(r) != END;) {
        if (read_sequence_line(r, &symbols))
            return true;
    }
    return false;
}

// A quality line may start with '@' or '+', so only its length tells where it ends.
static bool read_fastq_body(struct sequence_reader *r) {
    int64_t symbols = 0, qualities = 0;
    while (peek(r) != END && peek(r) != '@' && peek(r) != '+')
        (void)read_sequence_line(r, &symbols); // finds no headers in FASTQ
    if (peek(r) != '+')
        fail(r, STATUS_BAD_INPUT, r->record.line,
             "this FASTQ record has no '+' line; the file is cut short or not FASTQ");
    skip_line(r);
    while (qualities < symbols && peek(r) != END) {
        while (!ends_line(peek(r)))
            qualities += *r->at++ > ' ';
        take_line_end(r);
    }
    if (qualities != symbols)
        fail(r, STATUS_BAD_INPUT, r->record.line, "this FASTQ record's quality and sequence differ in length");
    return r->failure.status == STATUS_OK;
}

static bool find_fastq_header(struct sequence_reader *r) {
    for (int c; (c = peek(r)) != END;) {
        if (ends_line(c) || starts_comment(c))
            skip_line(r);
        else if (take(r, '@'))
            return true;
        else if (!take_character(r))
            fail(r, STATUS_BAD_INPUT, r->line, "a FASTQ record should start here, with '@'");
    }
    return false;
}

// Records

// The bytes of the space, of any width, that `at` starts with.
static int space_at(const char *at) {
    return *at == ' ' || (*at >= '\t' && *at <= '\r') ? 1 : at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

// The id is the first word, and the description is the rest without outer spaces.
static void split_header(char *at, char *end, struct sequence_record *record) {
    while (space_at(at))
        at += space_at(at);
    while (end > at && (space_at(end - 1) || (end - at > 1 && space_at(end - 2) == 2)))
        end -= space_at(end - 1) ? 1 : 2;
    *end = 0;
    for (record->id = at; *at && !space_at(at);)
        at++;
    for (end = at; space_at(at);)
        at += space_at(at);
    *end = 0;
    record->description = at;
}

static void read_header(struct sequence_reader *r) {
    struct text *raw = &r->raw_header;
    raw->length = r->header.length = 0;
    while (!ends_line(peek(r))) {
        const unsigned char *from = r->at;
        while (r->at < r->end && !ends_line(*r->at))
            r->at++;
        text_add(raw, from, r->at - from);
        if (raw->length > LONGEST_HEADER)
            fail(r, STATUS_BAD_INPUT, r->line, "a header is longer than the limit of 1 MiB; are line ends missing?");
    }
    take_line_end(r);
    raw->length -= r->quoted && raw->length && raw->data[raw->length - 1] == '"';
    text_add_decoded(&r->header, raw->length ? raw->data : "", raw->length);
    if (raw->failed || r->header.failed || !text_reserve(&r->letters, 0))
        fail(r, STATUS_NO_MEMORY, r->line, "out of memory");
    else
        split_header(r->header.data, r->header.data + r->header.length, &r->record);
}

static void finish_letters(struct sequence_reader *r) {
    struct sequence_record *record = &r->record;
    hash_letters(r);
    record->fingerprint = XXH3_64bits_digest(&r->hash);
    for (; (r->sink.take || !r->dropped) && r->letters.length && r->letters.data[r->letters.length - 1] == '*';
         r->letters.length--)
        record->final_stops++;
    if (r->sink.take)
        pass_letters_on(r);
    record->letters = r->letters.data;
    record->length = letters_so_far(r);
    record->kept = r->sink.take ? 0 : record->length < r->longest ? record->length : r->longest;
}

enum status sequence_reader_next(struct sequence_reader *r, const struct sequence_record **record,
                                 struct error *error) {
    *record = NULL;
    // A FASTA record's body has already taken the next marker, or cleared `marker` to END.
    const bool found = !r->marker ? find_first_header(r) : r->marker == '@' ? find_fastq_header(r) : r->marker == '>';
    if (found) {
        r->record = (struct sequence_record){.line = r->line, .joined = r->joined};
        r->letters.length = r->hashed = 0;
        r->dropped = 0;
        r->allowance = LARGEST_RECORD + 2 * r->longest;
        r->too_much =
            "one record goes on for more than 256 MiB, far past ‹max-length›; are headers missing, or is ‹window›?";
        (void)XXH3_64bits_reset(&r->hash); // cannot fail
        read_header(r);
        if (!(r->marker == '@' ? read_fastq_body(r) : read_fasta_body(r)))
            r->marker = END;
        if (r->failure.status == STATUS_OK)
            finish_letters(r);
    }
    if (r->failure.status != STATUS_OK) {
        *error = r->failure;
        return error->status;
    }
    *record = found ? &r->record : NULL;
    return STATUS_OK;
}

void sequence_reader_stream(struct sequence_reader *reader, struct letter_sink sink) {
    reader->sink = sink;
}

enum status sequence_reader_open(const char *path, int64_t longest, struct sequence_reader **opened,
                                 struct error *error) {
    struct sequence_reader *reader = aligned_alloc(_Alignof(struct sequence_reader), sizeof *reader);
    if (!reader)
        return FAIL_NO_MEMORY(error);
    *reader = (struct sequence_reader){.path = path, .line = 1, .longest = longest};
    const enum status status = text_stream_open(path, &reader->stream, error);
    if (status != STATUS_OK) {
        free(reader);
        return FAIL(error, status, "%s: %s", input_name(path), error->text);
    }
    *opened = reader;
    return STATUS_OK;
}

int64_t sequence_reader_ignored_lines(const struct sequence_reader *reader) {
    return reader->ignored_lines;
}

double sequence_reader_offset(const struct sequence_reader *reader) {
    return text_stream_offset(reader->stream);
}

void sequence_reader_close(struct sequence_reader *reader) {
    if (!reader)
        return;
    text_stream_close(reader->stream);
    text_free(&reader->raw_header);
    text_free(&reader->header);
    text_free(&reader->letters);
    free(reader);
}
