// The signs that a record's lines hold something other than one plain sequence, and what is done about each.
#pragma once

#include "base/text.h"

// In the order in which they are looked for.
enum sign {
    SIGN_ANNOTATION,
    SIGN_QUOTES,
    SIGN_PLACEHOLDER,
    SIGN_LIGAND,
    SIGN_NUCLEIC_HEADER,
    SIGN_LABELS,
    SIGN_UNEVEN_LABELS,
    SIGN_MASK,
    SIGN_END_GROUPS,
    SIGN_THREE_LETTER,
    SIGN_ODD_CODES,
    SIGN_ALTERNATING,
    SIGN_LOST_HEADER,
    SIGN_CHAINS,
    SIGN_DOT_STOP,
    SIGN_NUCLEOTIDES,
    SIGN_COUNT
};

#define SIGN_BIT(sign) (1U << (sign))

// Sets of signs. The others are for proteins alone.
#define ALL_SIGNS (SIGN_BIT(SIGN_COUNT) - 1)
#define DNA_SIGNS                                                                                                      \
    (SIGN_BIT(SIGN_ANNOTATION) | SIGN_BIT(SIGN_QUOTES) | SIGN_BIT(SIGN_PLACEHOLDER) | SIGN_BIT(SIGN_LOST_HEADER))

// What a file's first records are like, since some signs mean nothing in an alignment or among peptides. Starts zeroed.
struct file_traits {
    int64_t records, peptides, lower_case; // apart from placeholders
    int64_t columns[2];                    // of the first: all of them, and those that A3M counts
    bool uneven[2];
};

// `text` is a record's lines, as for a suspect.
void traits_add(struct file_traits *traits, const char *text);

struct suspect {
    const struct file_traits *traits;
    const char *id, *description;
    char *text; // its lines of sequence, each ended by '\n', with a space for anything invisible
    size_t length;
    int64_t line;   // of the text's first
    unsigned kinds; // private
};

struct findings {
    unsigned signs;
    bool skips;     // the record cannot be used
    bool repaired;  // the text has been changed into the plain sequence
    char note[400]; // what was found, and on which line
};

// Looks for the set of signs `wanted`.
void signs_examine(struct suspect *suspect, unsigned wanted, struct findings *findings);

// What records with the sign have, for a count of them: "label lines".
const char *sign_name(enum sign sign);
