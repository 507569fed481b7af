// Gives a tokenizer its vocabulary.
#include "model/tokenizer/tokenizer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void vocabulary_usual(const struct tokenizer *tokenizer, struct vocabulary *vocabulary) {
    int32_t next = 4;
    *vocabulary = (struct vocabulary){.first = 0, .last = 2, .mask = 32};
    for (int i = 0; i < tokenizer->word_count; i++)
        vocabulary->words[i] = next++;
    for (const char *letter = tokenizer->alphabet->letters; *letter; letter++)
        vocabulary->letters[(int)*letter] = next++;
    vocabulary->letters[MASK_LETTER] = vocabulary->mask;
}

static int32_t *place_of(const struct tokenizer *tokenizer, const char *token, struct vocabulary *vocabulary) {
    if (strlen(token) == 1 && !(*token & 128))
        return &vocabulary->letters[(int)*token];
    if (tokenizer->find_word && tokenizer->find_word(token) >= 0)
        return &vocabulary->words[tokenizer->find_word(token)];
    return !strcmp(token, "<cls>")    ? &vocabulary->first
           : !strcmp(token, "<eos>")  ? &vocabulary->last
           : !strcmp(token, "<mask>") ? &vocabulary->mask
                                      : NULL;
}

bool vocabulary_uses(const struct tokenizer *tokenizer, const struct vocabulary *vocabulary, int32_t number) {
    bool used =
        vocabulary->first == number || vocabulary->mask == number || (tokenizer->trail && vocabulary->last == number);
    for (int i = 0; i < tokenizer->word_count; i++)
        used |= vocabulary->words[i] == number;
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
        int32_t *place = place_of(tokenizer, line, vocabulary);
        if (place)
            *place = number;
    }
    (void)fclose(file); // only read, and a failure to read leaves tokens out
    vocabulary->letters[MASK_LETTER] = vocabulary->mask;
    if (vocabulary_uses(tokenizer, vocabulary, -1)) // the number of each token that was not there
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s: its first %d lines are not a vocabulary of %s, as the model's should be", path, size,
                    tokenizer->contents);
    return STATUS_OK;
}
