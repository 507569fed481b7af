// The letters that a model reads: cleaning them, and telling which kind a file has.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Changes whenever the same record would be cleaned into other letters.
#define CLEANING_VERSION "2"

struct alphabet {
    const char *name;    // as --alphabet has it
    const char *letters; // those that are kept
    char unknown;
    const char *unit, *letter_noun; // for messages: "residue", "an amino acid"
    const char *common;             // the twenty amino acids, or the four bases
};

extern const struct alphabet PROTEIN, DNA;

struct cleaning {
    int64_t unknown;  // how many letters are now the unknown one
    int64_t replaced; // how many of those were something else
    int64_t first_position;
    char first_replaced;
};

// Replaces each letter that the alphabet lacks with its unknown letter, so that positions hold. In DNA, U becomes T.
// A NUL follows the letters.
struct cleaning alphabet_clean(const struct alphabet *alphabet, char *letters, int64_t length);

// Counts the letters of many records. Starts zeroed.
struct letter_census {
    int64_t counts[128];
};

void census_add(struct letter_census *census, const char *letters, int64_t length);

// NULL if the letters could be either.
const struct alphabet *census_alphabet(const struct letter_census *census);
