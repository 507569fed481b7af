// Judges the sequences of one input, and passes them on once their alphabet has proved right.
#pragma once

#include "io/sequence/reader.h"
#include "pipelines/input/reading.h"

// Starts zeroed, apart from the first three.
struct cleaner {
    struct reading *reading;
    int origin;
    double started; // when a pipe was opened, or 0 for a file

    struct text remarks; // from the readers; they go on with the next record
    struct text letters;
    struct letter_census census;
    struct record *held, *last_held; // until the census is large enough
    size_t held_bytes;
    bool released;
};

// The most letters that a record may have.
int64_t cleaner_limit(const struct reading *reading);

// The set of signs that the inputs are searched for.
unsigned cleaner_signs(const struct reading *reading);

// `draft` has where the record is from, its length and its raw letters, which may be missing past the limit. `raw` is
// the reader's record for a whole sequence, and NULL for a region. A draft that has a note and is not usable is skipped
// with that note.
enum status cleaner_take(struct cleaner *cleaner, struct record draft, const struct sequence_record *raw,
                         struct error *error);

// Passes on what is still held, also after reading has failed with `status`, and gives the outcome of both.
enum status cleaner_finish(struct cleaner *cleaner, enum status status, struct error *error);
