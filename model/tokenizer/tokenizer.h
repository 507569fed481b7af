// From cleaned letters to a model's tokens.
#ifndef FATSEQ_MODEL_TOKENIZER_TOKENIZER_H
#define FATSEQ_MODEL_TOKENIZER_TOKENIZER_H

#include "base/error.h"
#include "model/tokenizer/alphabet.h"

enum { KMER = 6, KMERS = 4096 };

// In a protein, this letter stands for the mask token.
#define MASK_LETTER '?'

// How letters are cut into tokens.
struct tokenizer {
    const struct alphabet *alphabet;
    int32_t widest;      // letters in a token: 1, or KMER wherever that many in a row are known
    int32_t lead, trail; // special tokens before and after those of the letters
};

extern const struct tokenizer LETTER_TOKENIZER, KMER_TOKENIZER;

// The tokens' numbers.
struct vocabulary {
    int32_t first, last, mask;
    int32_t letters[128], kmers[KMERS];
};

// The numbers that all published protein models share. DNA models are given numbers in the same order, for timing.
void vocabulary_usual(const struct tokenizer *tokenizer, struct vocabulary *vocabulary);

// Reads a vocab.txt, which has to number every token that the tokenizer makes below `size`.
enum status vocabulary_read(const char *path, const struct tokenizer *tokenizer, int32_t size,
                            struct vocabulary *vocabulary, struct error *error);

// Whether the tokenizer can make a token with this number.
bool vocabulary_uses(const struct tokenizer *tokenizer, const struct vocabulary *vocabulary, int32_t number);

// Counts the letters' tokens, without the special ones. Both strands have as many.
int64_t tokenizer_count(const struct tokenizer *tokenizer, const char *letters, int64_t length);

// Writes tokenizer_count() tokens, of the letters or of their reverse complement.
void tokenizer_encode(const struct tokenizer *tokenizer, const struct vocabulary *vocabulary, const char *letters,
                      int64_t length, bool reverse, int32_t *tokens);

// Writes how many letters each of those tokens takes, in the order of the letters as they are given.
void tokenizer_spans(const struct tokenizer *tokenizer, const char *letters, int64_t length, bool reverse,
                     uint8_t *spans);

#endif
