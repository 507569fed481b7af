// Amino acids and nucleotides.
#include "model/tokenizer/alphabet.h"

#include <stddef.h>
#include <string.h>

const struct alphabet PROTEIN = {"protein",       "LAGVSERTIDPKQNFYMHWCXBUZO", 'X', "residue",
                                 "an amino acid", "ACDEFGHIKLMNPQRSTVWY"};
const struct alphabet DNA = {"dna", "ATCGN", 'N', "base", "a base", "ACGT"};

struct cleaning alphabet_clean(const struct alphabet *alphabet, char *letters, int64_t length) {
    char kept[128] = {['U'] = 'T'};
    struct cleaning cleaning = {0};
    const int64_t plain = (int64_t)strspn(letters, alphabet->common); // as most sequences are, to their end
    for (const char *letter = alphabet->letters; *letter && plain < length; letter++)
        kept[(int)*letter] = *letter;
    for (int64_t i = plain; i < length; i++) {
        const char letter = kept[letters[i] & 127];
        if (!letter && !cleaning.replaced++) {
            cleaning.first_position = i + 1;
            cleaning.first_replaced = letters[i];
        }
        letters[i] = letter ? letter : alphabet->unknown;
        cleaning.unknown += letters[i] == alphabet->unknown;
    }
    return cleaning;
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
const struct alphabet *census_alphabet(const struct letter_census *census) {
    const int64_t bases = count_of(census, "ACGTUN"), amino_only = count_of(census, "EFIJLOPQZ");
    const int64_t all = bases + amino_only + count_of(census, "BDHKMRSVWY");
    if (all >= 20 && (10 * bases >= 9 * all || (!amino_only && 10 * bases >= 7 * all && all >= 100)))
        return &DNA;
    return 10 * amino_only > all ? &PROTEIN : NULL;
}
