// Each sign has a function that returns where it is in the text, or NULL. One that repairs overwrites what does not
// belong with spaces, so that lines keep their numbers. The table at the end says what follows from each.
#include "io/sequence/signs.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "io/sequence/labels.h"
#include "io/sequence/residues.h"
#include "io/table/row.h"

#define BLANKS " \n"
#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SMALL "abcdefghijklmnopqrstuvwxyz"

enum { LONGEST_PLACEHOLDER = 200, LONGEST_PEPTIDE = 15, FEWEST_BASES = 12, FEWEST_PAIRS = 6 };

// What a text has, so that a plain sequence is spared the search for most signs.
enum {
    LOWER = 1,
    DOT = 2,
    DASH = 4,
    OTHER = 8,       // any character but those, capitals, stops and line ends
    O_OR_U = 16,     // which words have, and proteins hardly ever
    NO_BASE = 32,    // a letter that no nucleotide has
    ONLY_BASES = 64, // no such letter
    SHORT = 128,     // no more than a word
    LINES = 256,     // more than one
    ANY_TEXT = 512,
};

static unsigned char KINDS[256];

__attribute__((constructor)) static void fill_kinds(void) {
    for (int c = 0; c < 256; c++) {
        const int capital = c >= 'a' && c <= 'z' ? c - 32 : c;
        if (capital >= 'A' && capital <= 'Z')
            KINDS[c] =
                (c != capital) * LOWER | !!strchr("OU", capital) * O_OR_U | !strchr("ACGTUNIX", capital) * NO_BASE;
        else
            KINDS[c] = c == '.' ? DOT : c == '-' ? DASH : c == '\n' || c == '*' ? 0 : OTHER;
    }
}

static unsigned kinds_in(const char *text, size_t length) {
    unsigned kinds = ANY_TEXT;
#pragma GCC unroll 4
    for (size_t i = 0; i < length; i++)
        kinds |= KINDS[(unsigned char)text[i]];
    return kinds | (kinds & NO_BASE ? 0 : ONLY_BASES) | (length <= sizeof "missing" ? SHORT : 0) |
           (length && memchr(text, '\n', length - 1) ? LINES : 0);
}

static bool is_letter(char c) {
    return (unsigned char)((c | 32) - 'a') < 26;
}

static int64_t count_of(const char *from, const char *to, const char *set) {
    int64_t count = 0;
    for (; from < to; from++)
        count += strchr(set, *from) != NULL;
    return count;
}

static int64_t letters_in(const struct suspect *s) {
    return count_of(s->text, s->text + s->length, CAPITALS SMALL);
}

static char *start_of(const struct suspect *s) {
    return s->text + strspn(s->text, BLANKS);
}

static char *trim_end(const char *start, char *end, const char *set) {
    while (end > start && strchr(set, end[-1]))
        end--;
    return end;
}

static void blank_out(char *from, const char *to) {
    for (; from < to; from++)
        *from = *from == '\n' ? '\n' : ' ';
}

// What follows `word`, in any case and perhaps wrapped, if the text starts with it; otherwise NULL.
static char *after_word(char *text, const char *word) {
    for (; *word; word++, text++) {
        text += strspn(text, "\n");
        if (tolower((unsigned char)*text) != *word)
            return NULL;
    }
    return text;
}

// Whether one of the id's first two fields, between bars, is among `words`, which end with NULL.
static bool has_field(const char *id, const char *const *words) {
    const char *bar = strchr(id, '|');
    for (; bar && *words; words++) {
        const size_t length = strlen(*words);
        if (((size_t)(bar - id) == length && !strncasecmp(id, *words, length)) ||
            (!strncasecmp(bar + 1, *words, length) && strchr("|", bar[1 + length])))
            return true;
    }
    return false;
}

// Records that are no protein

// A row is told by its id, or by having only the three letters of secondary structure.
static char *find_annotation(const struct suspect *s) {
    if (s->length > LONGEST_PEPTIDE + 1 && strspn(s->text, BLANKS "HEC") == s->length && strstr(s->text, "CC") &&
        (strstr(s->text, "HHH") || strstr(s->text, "EEE")))
        return s->text;
    const char *colon = strrchr(s->id, ':');
    const bool is_row = strlen(s->id) == 7 && s->id[2] == '_' &&
                        is_one_of(s->id, "sspred ssconf ssdssp sscons sapred saconf sadssp aapred aaconf");
    return is_row || (colon && is_one_of(colon + 1, "secstr disorder")) ? s->text : NULL;
}

// Also says whether the word could be a peptide, as NAN could.
static bool is_placeholder(const char *text, bool *spells_peptide) {
    static const char *const phrases[] = {"navailable",   "not available", "not found", "no sequence",
                                          "is annotated", "error ",        "error:",    "please ",
                                          "no data",      "no result",     "no hit",    "no match"};
    text += strspn(text, BLANKS);
    const size_t length = strcspn(text, "\n");
    *spells_peptide = false;
    if (length > LONGEST_PLACEHOLDER || text[length + strspn(text + length, BLANKS)])
        return false;
    const bool is_prose = memchr(text, ' ', length) && strpbrk(text, SMALL "OU");
    for (size_t i = 0; is_prose && i < sizeof phrases / sizeof *phrases; i++) {
        if (strcasestr(text, phrases[i]) && (i < 5 || strpbrk(text, "OUou")))
            return true;
    }
    struct phrase word = {""};
    memcpy(word.text, text, length < sizeof word.text ? length : 0);
    *spells_peptide = (length == 2 || length == 3 || length == 7) && is_one_of(word.text, "na nan tbd missing deleted");
    return *spells_peptide ||
           (strpbrk(word.text, "OUou/<") &&
            is_one_of(word.text, "none null n/a <na> unknown undefined unavailable error obsolete notfound "
                                 "nosequence sequenceunavailable notavailable"));
}

// A peptide's letters are in the same case as the other records'.
static char *find_placeholder(const struct suspect *s) {
    const struct file_traits *t = s->traits;
    bool spells_peptide;
    if (s->length > 2 * LONGEST_PLACEHOLDER || !is_placeholder(s->text, &spells_peptide))
        return NULL;
    const bool has_own_case = !strpbrk(s->text, 2 * t->lower_case > t->records ? CAPITALS : SMALL);
    return spells_peptide && has_own_case && 10 * t->peptides >= t->records ? NULL : start_of(s);
}

// As the inputs of Boltz and Chai name one. A gene may be called CCD too, so the text has to be a code or SMILES.
static char *find_ligand(const struct suspect *s) {
    if (!has_field(s->id, (const char *[]){"ccd", "smiles", "ligand", "glycan", NULL}))
        return NULL;
    const size_t smiles = strspn(s->text, BLANKS DIGITS "BCFHILNOPRSbclnoprs()[]=#@+-/\\.%:");
    return s->length <= 8 || smiles == s->length || strpbrk(s->text, "([") ? start_of(s) : NULL;
}

static char *find_nucleic_header(const struct suspect *s) {
    return strspn(s->text, BLANKS "ACGTUNIXacgtunix") == s->length &&
                   (strstr(s->description, "mol:na") || has_field(s->id, (const char *[]){"dna", "rna", NULL}))
               ? start_of(s)
               : NULL;
}

// Proteins of G, A and T alone are common enough, and short ones may have any letters.
static char *find_nucleotides(const struct suspect *s) {
    const char *end = s->text + s->length;
    if (strspn(s->text, BLANKS "ACGTUNacgtun") < s->length || letters_in(s) < FEWEST_BASES)
        return NULL;
    const int kinds = !!strpbrk(s->text, "Aa") + !!strpbrk(s->text, "Gg") + !!strpbrk(s->text, "TUtu");
    return kinds >= 2 && strpbrk(s->text, "CUcu") && 10 * count_of(s->text, end, "Nn") <= letters_in(s) ? start_of(s)
                                                                                                        : NULL;
}

// Whether a line between two lines of sequence reads like a name: it has a digit by a letter, words, or a letter in
// lower case that no protein has. A number alone may count residues.
static bool is_name(const char *line, const char *end, const char *first, const char *next) {
    const size_t width = end - line, next_width = strcspn(next, "\n"), first_width = strcspn(first, "\n");
    const char *next_end = next + next_width;
    if (count_of(next, next_end, CAPITALS SMALL "-.* ") < (int64_t)next_width ||
        count_of(first, first + first_width, DIGITS))
        return false;
    const int64_t small = count_of(line, end, SMALL), letters = small + count_of(line, end, CAPITALS);
    if (!letters) {
        int64_t number;
        const int64_t before = count_of(first, line, CAPITALS SMALL "-.");
        return parse_integer(phrase_format("%.*s", (int)width, line).text, 0, INT32_MAX, &number) &&
               (number < before || number > before + 1) && number != before + (int64_t)next_width;
    }
    const bool among_capitals = !count_of(first, first + first_width, SMALL) && !count_of(next, next_end, SMALL);
    const bool among_unspaced = !memchr(first, ' ', first_width) && !memchr(next, ' ', next_width);
    const bool is_capitalised = small == letters - 1 && small > 1 && isupper((unsigned char)*line);
    const bool is_gene = width == 4 && small == 3 && isupper((unsigned char)end[-1]); // as lacZ
    return count_of(line, end, "_|=") || (count_of(line, end, DIGITS) && (among_unspaced || small)) ||
           (small && among_capitals &&
            (count_of(line, end, "bjouz") || is_capitalised || is_gene ||
             (among_unspaced && memchr(line, ' ', width))));
}

static char *find_lost_header(const struct suspect *s) {
    char *first = start_of(s), *line = strchrnul(first, '\n');
    const size_t wrap = line - first;
    for (char *end; *(line += strspn(line, BLANKS)); line = end) {
        end = strchrnul(line, '\n');
        const char *next = end + strspn(end, BLANKS);
        if (*next && ((size_t)(end - line) != wrap || s->kinds & OTHER) &&
            is_name(line, trim_end(line, end, " "), first, next))
            return line;
    }
    return NULL;
}

static char *find_chains(const struct suspect *s) {
    char *first = NULL;
    for (char *at = s->text; *(at += strspn(at, CAPITALS SMALL BLANKS "-.*")); at++) {
        const char *before = trim_end(s->text, at, BLANKS "-.*"), *after = at + 1 + strspn(at + 1, BLANKS "-.");
        if (!strchr(":/|,;+", *at) || before == s->text || !is_letter(before[-1]) || !is_letter(*after))
            return NULL;
        first = first ? first : at;
    }
    return first;
}

// Sequences written another way

// A comma that ends only some of the lines may part two chains.
static char *remove_quotes(const struct suspect *s) {
    char *first = NULL;
    for (int removing = 0; removing < 2 && strpbrk(s->text, "\"',;"); removing++) {
        bool had_comma = false;
        for (char *line = s->text, *end; *(line += strspn(line, BLANKS)); line = end) {
            end = strchrnul(line, '\n');
            char *to = trim_end(line, end, "\"',; "), *from = line < to ? line + strspn(line, "\"' ") : line;
            if (from < to && had_comma && !count_of(to, end, ",;"))
                return NULL;
            had_comma |= from < to && count_of(to, end, ",;");
            first = !first && (from > line || count_of(to, end, "\"',;")) ? line : first;
            blank_out(line, removing ? from : line);
            blank_out(to, removing ? end : to);
        }
    }
    return first;
}

static char *remove_labels(const struct suspect *s) {
    return labels_remove(s->text);
}

// No protein has a run of pyrrolysine, but labels for "outside" and "ordered" do.
static char *find_uneven_labels(const struct suspect *s) {
    char *below = strchrnul(start_of(s), '\n');
    char *run = strstr(below, "OOO");
    return run ? run : strstr(below, "ooo");
}

static char *replace_masks(const struct suspect *s) {
    static const char *const tokens[] = {"<mask>", "[mask]", "<unk>", "[unk]"};
    char *first = NULL;
    for (char *at = s->text; (at = strpbrk(at, "<[")); at++) {
        for (size_t i = 0; i < sizeof tokens / sizeof *tokens; i++) {
            const char *end = after_word(at, tokens[i]);
            if (end) {
                blank_out(at, end);
                *at = 'X';
                first = first ? first : at;
            }
        }
    }
    return first;
}

// The first of each list also stand in alignments, so they count only opposite another group. The longer come first.
static char *remove_end_groups(const struct suspect *s) {
    static const char *const starts[] = {"h-",   "ac-",   "h2n-",    "nh2-",   "nh3-",  "nh3+-", "acetyl-",
                                         "boc-", "fmoc-", "biotin-", "ch3co-", "fitc-", "pglu-"};
    static const char *const ends[] = {"-amc", "-pna",  "-nme", "-amide", "-conh2", "-nh2",
                                       "nh2",  "-cooh", "-oh",  "-ome",   "-cho"};
    enum { WEAK_STARTS = 2, WEAK_ENDS = 3 };
    char *start = start_of(s), *end = trim_end(start, s->text + s->length, BLANKS), *from = start, *to = end;
    bool is_sure = !strncmp(start, "Ac-", 3);
    for (size_t i = 0; i < sizeof starts / sizeof *starts && from == start; i++) {
        from += strncasecmp(start, starts[i], strlen(starts[i])) ? 0 : strlen(starts[i]);
        is_sure |= from > start && i >= WEAK_STARTS;
    }
    for (size_t i = 0; i < sizeof ends / sizeof *ends && to == end; i++) {
        const size_t length = strlen(ends[i]);
        to -= from + length < end && !strncasecmp(end - length, ends[i], length) ? length : 0;
        is_sure |= to < end && i >= WEAK_ENDS;
    }
    if (!is_sure || strstr(start, "--"))
        return NULL;
    blank_out(start, from);
    blank_out(to, end);
    return start;
}

// Reads a code that may be wrapped, and gives its letter and what follows it, or 0.
static char take_code(char **at, bool *is_capitalised) {
    char code[4] = "";
    for (int i = 0; i < 3 && *(*at += strspn(*at, "\n")); i++)
        code[i] = *(*at)++;
    *is_capitalised =
        isupper((unsigned char)code[0]) && islower((unsigned char)code[1]) && islower((unsigned char)code[2]);
    return strcasecmp(code, "ter") ? residue_of_code(code) : '*';
}

// Capitals with nothing between them may be residues, as in ALAALA, so there have to be three different codes.
static char *replace_codes(const struct suspect *s) {
    static const char between[] = BLANKS DIGITS "-,.*";
    bool all_capitalised = true, all_apart = true, is_capitalised;
    unsigned seen = 0;
    int64_t count = 0;
    if (s->length > 3 && is_letter(*s->text) && !memchr(s->text, '\n', 3) && !residue_of_code(s->text)) // as most are
        return NULL;
    for (char *at = s->text; *(at += strspn(at, between)); count++) {
        const char letter = take_code(&at, &is_capitalised);
        if (!letter)
            return NULL;
        seen |= 1U << (letter & 31);
        all_capitalised &= is_capitalised;
        all_apart &= !is_letter(*at);
    }
    if (count < 2 || strstr(s->text, "--") || !(all_capitalised || all_apart || __builtin_popcount(seen) >= 3))
        return NULL;
    for (char *at = s->text, *code; *(code = at + strspn(at, between));) {
        blank_out(at, code);
        at = code;
        const char letter = take_code(&at, &is_capitalised);
        blank_out(code, at);
        *code = letter;
    }
    blank_out(trim_end(s->text, s->text + s->length, between), s->text + s->length);
    return start_of(s);
}

// Most of it is codes, and the rest is modified residues or groups that no letter stands for.
static char *find_odd_codes(const struct suspect *s) {
    int64_t codes = 0;
    for (const char *at = s->text; *at; at++) {
        if (at - s->text > LONGEST_PEPTIDE * (codes + 1))
            return NULL;
        const bool is_capitalised = isupper((unsigned char)at[0]) && islower((unsigned char)at[1]);
        const bool starts_word = at == s->text || !is_letter(at[-1]);
        codes += (is_capitalised || starts_word) && residue_of_code(at) &&
                 (is_capitalised ? islower((unsigned char)at[2]) : !is_letter(at[3]));
    }
    return codes >= 2 && 6 * codes >= letters_in(s) && !strstr(s->text, "--") ? start_of(s) : NULL;
}

// SaProt follows each residue with a structure letter, or with '#' for none.
static char *remove_structure_letters(const struct suspect *s) {
    int64_t count = 0;
    for (const char *at = s->text; *(at += strspn(at, BLANKS)); at++) {
        if (!strchr(count++ % 2 ? SMALL "#" : CAPITALS, *at))
            return NULL;
    }
    if (count % 2 || count < 2 * FEWEST_PAIRS)
        return NULL;
    for (char *at = s->text; (at = strpbrk(at, SMALL "#"));)
        *at = ' ';
    return start_of(s);
}

// gffread writes a stop as a dot. An alignment has dashes, runs of dots, insertions in lower case, or rows of one
// width.
static char *replace_dots(const struct suspect *s) {
    const struct file_traits *t = s->traits;
    char *first = strchr(s->text, '.'), *end = trim_end(s->text, s->text + s->length, BLANKS ".*");
    const bool is_aligned = t->records > 1 && !(t->uneven[0] && t->uneven[1]);
    if (is_aligned || first >= end || first == start_of(s) || strpbrk(s->text, "-" DIGITS) || strstr(s->text, "...") ||
        (strpbrk(s->text, SMALL) && strpbrk(s->text, CAPITALS)))
        return NULL;
    for (char *at = first; at < end; at++)
        *at = *at == '.' ? 'X' : *at;
    return first;
}

// The list

enum outcome { SKIPS, REPAIRS, NOTES };

static const struct {
    char *(*find)(const struct suspect *);
    unsigned needs; // one of these kinds
    enum outcome outcome;
    const char *name, *message;
} SIGNS[SIGN_COUNT] = {
    [SIGN_ANNOTATION] = {find_annotation, ANY_TEXT, SKIPS, "annotation in place of a sequence",
                         "it is a row of annotation, such as secondary structure, and no sequence"},
    [SIGN_QUOTES] = {remove_quotes, OTHER, REPAIRS, "quotes or commas around their lines",
                     "removed the quotes or commas around its lines"},
    [SIGN_PLACEHOLDER] = {find_placeholder, LOWER | OTHER | O_OR_U | SHORT, SKIPS, "a placeholder",
                          "it has a placeholder for a missing sequence"},
    [SIGN_LIGAND] = {find_ligand, ANY_TEXT, SKIPS, "a ligand", "its header says that it is a ligand, and no protein"},
    [SIGN_NUCLEIC_HEADER] = {find_nucleic_header, ONLY_BASES, SKIPS, "nucleotides",
                             "its header and its letters say that it is a chain of nucleotides, and no protein"},
    [SIGN_LABELS] = {remove_labels, LINES, REPAIRS, "label lines",
                     "left out its label lines, which give each residue a class"},
    [SIGN_UNEVEN_LABELS] = {find_uneven_labels, O_OR_U, SKIPS, "label lines of another length",
                            "it has label lines, and they are not as long as its sequence"},
    [SIGN_MASK] = {replace_masks, OTHER, REPAIRS, "<mask> or <unk>",
                   "read each <mask> or <unk> as X, the unknown residue"},
    [SIGN_END_GROUPS] = {remove_end_groups, DASH | OTHER, REPAIRS, "end groups",
                         "left out its end groups, such as Ac- or -NH2, which the model cannot take"},
    [SIGN_THREE_LETTER] = {replace_codes, ANY_TEXT, REPAIRS, "three-letter codes", "read it as three-letter codes"},
    [SIGN_ODD_CODES] = {find_odd_codes, LOWER | DASH | OTHER, SKIPS, "unknown three-letter codes",
                        "it has three-letter codes, and some are of no standard amino acid"},
    [SIGN_ALTERNATING] =
        {remove_structure_letters, LOWER | OTHER, REPAIRS, "structure letters in alternating case",
         "its letters are in alternating case, so the lower-case ones are left out as structure letters"},
    [SIGN_LOST_HEADER] = {find_lost_header, LOWER | OTHER, SKIPS, "a header with a missing '>'",
                          "one of its lines looks like a header with a missing '>'"},
    [SIGN_CHAINS] = {find_chains, OTHER, SKIPS, "joined chains",
                     "it has joined chains; give each chain a record of its own"},
    [SIGN_DOT_STOP] = {replace_dots, DOT, REPAIRS, "'.' for a stop",
                       "read '.' as a possible stop, and so as X, since this is no alignment"},
    [SIGN_NUCLEOTIDES] = {find_nucleotides, ONLY_BASES, NOTES, "letters like nucleotides",
                          "its letters look like nucleotides, yet it is taken for a protein"},
};

void signs_examine(struct suspect *suspect, unsigned wanted, struct findings *findings) {
    suspect->kinds = kinds_in(suspect->text, suspect->length);
    findings->signs = 0;
    findings->note[0] = 0;
    findings->skips = findings->repaired = false;
#pragma GCC unroll 16
    for (int sign = 0; sign < SIGN_COUNT; sign++) {
        const char *at = !findings->skips && wanted & SIGN_BIT(sign) && suspect->kinds & SIGNS[sign].needs
                             ? SIGNS[sign].find(suspect)
                             : NULL;
        if (!at)
            continue;
        findings->signs |= SIGN_BIT(sign);
        findings->skips = SIGNS[sign].outcome == SKIPS;
        findings->repaired |= SIGNS[sign].outcome == REPAIRS;
        const size_t used = findings->skips ? 0 : strlen(findings->note);
        const int64_t before = at > suspect->text && at[-1] != '\n' ? count_of(suspect->text, at, CAPITALS SMALL) : 0;
        (void)snprintf(findings->note + used, sizeof findings->note - used, "%s%s (line %lld%s)", used ? "; " : "",
                       SIGNS[sign].message, (long long)suspect->line + count_of(suspect->text, at, "\n"),
                       before ? phrase_format(", after residue %lld", (long long)before).text
                              : ""); // a long one is cut
        suspect->kinds = kinds_in(suspect->text, suspect->length);
    }
}

const char *sign_name(enum sign sign) {
    return SIGNS[sign].name;
}

void traits_add(struct file_traits *traits, const char *text) {
    const char *end = text + strlen(text);
    const int64_t capitals = count_of(text, end, CAPITALS), letters = capitals + count_of(text, end, SMALL);
    const int64_t dashes = count_of(text, end, "-"), dots = count_of(text, end, ".");
    const int64_t columns[] = {letters + dashes + dots, capitals ? capitals + dashes : letters + dashes + dots};
    bool spells_peptide;
    if (!letters || is_placeholder(text, &spells_peptide))
        return;
    for (int i = 0; i < 2; i++) {
        traits->uneven[i] |= traits->records && columns[i] != traits->columns[i];
        traits->columns[i] = columns[i];
    }
    traits->uneven[1] |= dots && capitals == letters; // A3M has no dots
    traits->records++;
    traits->peptides += letters <= LONGEST_PEPTIDE;
    traits->lower_case += !capitals;
}
