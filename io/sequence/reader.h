// Reads FASTA and FASTQ records as people really write them, one at a time and in bounded memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// All pointers last until the next call.
struct sequence_record {
    int64_t line; // of the header
    const char *id, *description;
    const char *letters; // A to Z and '*', without gaps, spaces, digits and final stops
    int64_t length;      // past the reader's `longest`, only the first `longest` letters are there
    int64_t kept;
    uint64_t fingerprint; // of all the letters, whatever was kept

    int64_t gaps, final_stops; // how many were removed
    bool joined;               // the header began in the middle of a line
    struct {
        int64_t line, residue; // line is 0 if there is none
        unsigned char byte;
    } stray; // the first character that cannot be part of a sequence
};

struct sequence_reader;

// "-" is standard input. `path` must outlive the reader.
enum status sequence_reader_open(const char *path, int64_t longest, struct sequence_reader **opened,
                                 struct error *error);

// Takes the letters of each record in parts, before sequence_reader_next gives that record with none kept. A stray
// character stays among them. Only the record's header is known by then.
struct letter_sink {
    enum status (*take)(void *context, const struct sequence_record *record, const char *letters, size_t count,
                        struct error *error);
    void *context;
    bool keeps_gaps; // as '-'
};

// Makes the reader pass letters on as it goes, so that a record can have any length.
void sequence_reader_stream(struct sequence_reader *reader, struct letter_sink sink);

// Sets *record to NULL after the last. A file without records is an error.
enum status sequence_reader_next(struct sequence_reader *reader, const struct sequence_record **record,
                                 struct error *error);

// Lines of text above the first header, not counting comments and blank lines.
int64_t sequence_reader_ignored_lines(const struct sequence_reader *reader);

// How many bytes of the file have been taken.
double sequence_reader_offset(const struct sequence_reader *reader);

void sequence_reader_close(struct sequence_reader *reader);

// What messages call an input.
const char *input_name(const char *path);
