// One token a letter, or 6-mers with single letters around N and at the end.
#include "model/tokenizer/tokenizer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const struct tokenizer LETTER_TOKENIZER = {&PROTEIN, 1, 1, 1};
const struct tokenizer KMER_TOKENIZER = {&DNA, KMER, 1, 0};

// Counts in the order A, T, C, G. -1 if there is another letter.
static int kmer_index(const char *letters) {
    static const int8_t digits[128] = {['A'] = 1, ['T'] = 2, ['C'] = 3, ['G'] = 4};
    int index = 0;
    for (int i = 0; i < KMER; i++) {
        if (letters[i] & 128 || !digits[(int)letters[i]])
            return -1;
        index = 4 * index + digits[(int)letters[i]] - 1;
    }
    return index;
}

void vocabulary_usual(const struct tokenizer *tokenizer, struct vocabulary *vocabulary) {
    int32_t next = 4;
    *vocabulary = (struct vocabulary){.first = 0, .last = 2, .mask = 32};
    for (int i = 0; tokenizer->widest == KMER && i < KMERS; i++)
        vocabulary->kmers[i] = next++;
    for (const char *letter = tokenizer->alphabet->letters; *letter; letter++)
        vocabulary->letters[(int)*letter] = next++;
    vocabulary->letters[MASK_LETTER] = vocabulary->mask;
}

static int32_t *place_of(const char *token, struct vocabulary *vocabulary) {
    if (strlen(token) == 1 && !(*token & 128))
        return &vocabulary->letters[(int)*token];
    if (strlen(token) == KMER && kmer_index(token) >= 0)
        return &vocabulary->kmers[kmer_index(token)];
    return !strcmp(token, "<cls>")    ? &vocabulary->first
           : !strcmp(token, "<eos>")  ? &vocabulary->last
           : !strcmp(token, "<mask>") ? &vocabulary->mask
                                      : NULL;
}

bool vocabulary_uses(const struct tokenizer *tokenizer, const struct vocabulary *vocabulary, int32_t number) {
    bool used =
        vocabulary->first == number || vocabulary->mask == number || (tokenizer->trail && vocabulary->last == number);
    for (int i = 0; tokenizer->widest == KMER && i < KMERS; i++)
        used |= vocabulary->kmers[i] == number;
    for (const char *letter = tokenizer->alphabet->letters; *letter; letter++)
        used |= vocabulary->letters[(int)*letter] == number;
    return used;
}

enum status vocabulary_read(const char *path, const struct tokenizer *tokenizer, int32_t size,
                            struct vocabulary *vocabulary, struct error *error) {
    char line[256];
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s", path, strerror(errno));
    memset(vocabulary, 0xff, sizeof *vocabulary);
    for (int32_t number = 0; number < size && fgets(line, sizeof line, file) && strlen(line) < sizeof line - 1;
         number++) {
        line[strcspn(line, " \t\r\n")] = 0;
        int32_t *place = place_of(line, vocabulary);
        if (place)
            *place = number;
    }
    (void)fclose(file); // only read, and a failure to read leaves tokens out
    vocabulary->letters[MASK_LETTER] = vocabulary->mask;
    if (vocabulary_uses(tokenizer, vocabulary, -1)) // the number of each token that was not there
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s: its first %d lines are not a vocabulary of %s, as the model's should be", path, size,
                    tokenizer->widest == KMER ? "all 6-mers of DNA" : "single amino acids");
    return STATUS_OK;
}

// Reads one strand from its own start.
struct strand_reader {
    const struct tokenizer *tokenizer;
    const char *letters;
    int64_t length, at;
    bool reverse;
};

// Gives the next token's 6-mer, or -1 and its letter.
static int next_token(struct strand_reader *r, char *letter) {
    static const char partners[128] = {['A'] = 'T', ['T'] = 'A', ['C'] = 'G', ['G'] = 'C', ['N'] = 'N'};
    const int count = r->length - r->at >= r->tokenizer->widest ? r->tokenizer->widest : 1;
    char turned[KMER] = "";
    for (int i = 0; r->reverse && i < count; i++)
        turned[i] = partners[r->letters[r->length - 1 - r->at - i] & 127];
    const char *next = r->reverse ? turned : r->letters + r->at;
    const int index = count == KMER ? kmer_index(next) : -1;
    r->at += index < 0 ? 1 : KMER;
    *letter = next[0];
    return index;
}

int64_t tokenizer_count(const struct tokenizer *tokenizer, const char *letters, int64_t length) {
    if (tokenizer->widest == 1)
        return length;
    int64_t count = 0;
    char letter;
    for (struct strand_reader r = {tokenizer, letters, length, 0, false}; r.at < length; count++)
        (void)next_token(&r, &letter);
    return count;
}

void tokenizer_encode(const struct tokenizer *tokenizer, const struct vocabulary *vocabulary, const char *letters,
                      int64_t length, bool reverse, int32_t *tokens) {
    if (tokenizer->widest == 1) { // quick enough not to keep a GPU waiting
        for (int64_t i = 0; i < length; i++)
            tokens[i] = vocabulary->letters[letters[i] & 127];
        return;
    }
    for (struct strand_reader r = {tokenizer, letters, length, 0, reverse}; r.at < length;) {
        char letter;
        const int index = next_token(&r, &letter);
        *tokens++ = index < 0 ? vocabulary->letters[letter & 127] : vocabulary->kmers[index];
    }
}

void tokenizer_spans(const struct tokenizer *tokenizer, const char *letters, int64_t length, bool reverse,
                     uint8_t *spans) {
    int64_t token = reverse ? tokenizer_count(tokenizer, letters, length) - 1 : 0;
    char letter;
    for (struct strand_reader r = {tokenizer, letters, length, 0, reverse}; r.at < length; token += reverse ? -1 : 1)
        spans[token] = next_token(&r, &letter) < 0 ? 1 : KMER;
}
