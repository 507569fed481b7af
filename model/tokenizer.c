// One token a letter.
#include "model/tokenizer.h"

const struct tokenizer ESM_TOKENIZER = {
    .vocabulary = 33,
    .lead = 1,
    .trail = 1,
    .first_token = 0,
    .last_token = 2,
    .letters = "LAGVSERTIDPKQNFYMHWCXBUZO",
    .first_letter = 4,
    .unknown = 'X',
};

// Gives each letter's token, and 0 for one that the model lacks.
static void fill_table(const struct tokenizer *tokenizer, uint8_t table[128]) {
    for (int i = 0; tokenizer->letters[i]; i++)
        table[(int)tokenizer->letters[i]] = (uint8_t)(tokenizer->first_letter + i);
}

struct cleaning tokenizer_clean(const struct tokenizer *tokenizer, char *letters, int64_t length) {
    uint8_t table[128] = {0};
    struct cleaning cleaning = {0};
    fill_table(tokenizer, table);
    for (int64_t i = 0; i < length; i++) {
        if (!table[letters[i] & 127]) {
            if (!cleaning.replaced++) {
                cleaning.first_position = i + 1;
                cleaning.first_replaced = letters[i];
            }
            letters[i] = tokenizer->unknown;
        }
        cleaning.unknown += letters[i] == tokenizer->unknown;
    }
    return cleaning;
}

int64_t tokenizer_count(const struct tokenizer *tokenizer, int64_t residues) {
    return tokenizer->lead + residues + tokenizer->trail;
}

void tokenizer_encode(const struct tokenizer *tokenizer, const char *letters, int64_t length, int32_t *tokens) {
    uint8_t table[128] = {0};
    fill_table(tokenizer, table);
    if (tokenizer->lead)
        *tokens++ = tokenizer->first_token;
    for (int64_t i = 0; i < length; i++)
        tokens[i] = table[letters[i] & 127];
    if (tokenizer->trail)
        tokens[length] = tokenizer->last_token;
}

void census_add(struct letter_census *census, const char *letters, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        census->counts[letters[i] & 127]++;
}

static int64_t count_of(const struct letter_census *census, const char *letters) {
    int64_t count = 0;
    for (; *letters; letters++)
        count += census->counts[(int)*letters];
    return count;
}

// X masks either kind, so it does not count. A few residues prove nothing: there are real peptides like GATTACA.
bool census_is_nucleotides(const struct letter_census *census) {
    const int64_t bases = count_of(census, "ACGTUN"), amino_only = count_of(census, "EFIJLOPQZ");
    const int64_t all = bases + amino_only + count_of(census, "BDHKMRSVWY");
    return all >= 20 && (10 * bases >= 9 * all || (!amino_only && 10 * bases >= 7 * all && all >= 100));
}
