// From a record's letters to a model's tokens.
#ifndef FATSEQ_MODEL_TOKENIZER_H
#define FATSEQ_MODEL_TOKENIZER_H

#include <stdbool.h>
#include <stdint.h>

// Changes whenever the same record would be cleaned into other letters.
#define CLEANING_VERSION "1"

struct tokenizer {
    int32_t vocabulary;
    int32_t lead, trail; // special tokens before and after the residues
    int32_t first_token, last_token;
    const char *letters; // in the order of their tokens, from `first_letter` on
    int32_t first_letter;
    char unknown;
};

extern const struct tokenizer ESM_TOKENIZER;

struct cleaning {
    int64_t unknown;  // how many letters are now the unknown one
    int64_t replaced; // how many of those were something else
    int64_t first_position;
    char first_replaced;
};

// Replaces each letter that the model lacks with its unknown letter, so that positions hold.
struct cleaning tokenizer_clean(const struct tokenizer *tokenizer, char *letters, int64_t length);

int64_t tokenizer_count(const struct tokenizer *tokenizer, int64_t residues);

// Writes tokenizer_count() tokens for cleaned letters.
void tokenizer_encode(const struct tokenizer *tokenizer, const char *letters, int64_t length, int32_t *tokens);

// Tells nucleotides from amino acids by the letters of many records. Starts zeroed.
struct letter_census {
    int64_t counts[128];
};

void census_add(struct letter_census *census, const char *letters, int64_t length);
bool census_is_nucleotides(const struct letter_census *census);

#endif
