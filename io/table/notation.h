// The ways in which a protein's mutations are written: H24C, A1G:K5R, p.Lys2Ala, p.[Lys2Ala;Trp5Phe] and so on.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

struct substitution {
    int64_t position; // as it was written
    char from, to;
};

struct substitutions {
    ARRAY(struct substitution) all;
    bool failed; // for lack of memory
};

// Only substitutions have a score. The wild type is none of them.
enum change { CHANGE_SUBSTITUTIONS, CHANGE_STOP, CHANGE_INDEL, CHANGE_TO_X, CHANGE_MISSING, CHANGE_UNREADABLE };

// Adds the substitutions to `found`, which may be NULL, if there is nothing else in the text.
enum change notation_parse(const char *text, struct substitutions *found);

// The same for a whole mutated sequence. `offset` is the number of the wild type's first residue.
enum change notation_compare(const char *sequence, const char *wild_type, int64_t length, int64_t offset,
                             struct substitutions *found);
