// Labels are as many as the residues, come from a few letters, and stand in runs. A protein's second half does not.
#include "io/sequence/labels.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define MARKS ".-_+~?0123456789" // labels that are no letters
#define FILLERS " ,"

enum { FEWEST_RESIDUES = 4, NARROWEST_WRAP = 20, MOST_TRACKS = 4 };

// A real sequence may be rich in the other letters, so a quarter of the labels have to be telling ones, or marks.
static const struct {
    const char *letters, *telling;
} ALPHABETS[] = {
    {"HECLGITSBPX", "HCLB"},   // secondary structure, and burial
    {"IMOBSTLPHNCUX", "IMOB"}, // signal peptides and membrane topology
    {"DOSX", "DO"},            // disorder
};

// Some of a record's lines: from `first` on, each or every other one.
struct track {
    char *first, *end;
    bool alternates;
};

static char *next_line(char *line) {
    line += strcspn(line, "\n");
    for (char *at = line; *at == '\n' || *at == ' '; at++)
        line = *at == '\n' ? at + 1 : line;
    return line[strspn(line, " ")] ? line : line + strlen(line);
}

static char *next_of(const struct track *track, char *line) {
    return track->alternates ? next_line(next_line(line)) : next_line(line);
}

// A space is either a label, as for coil, or stands between labels.
static size_t width_of(const char *line, bool with_spaces) {
    size_t width = 0;
    for (; *line && *line != '\n'; line++)
        width += *line != '*' && (with_spaces || !strchr(FILLERS, *line));
    return width;
}

// How many of a line's labels are telling ones, or -1 if they are of no one alphabet.
static long count_telling(const char *line) {
    long best = -1;
    for (size_t i = 0; i < sizeof ALPHABETS / sizeof *ALPHABETS; i++) {
        long telling = 0;
        const char *at = line;
        for (; *at && *at != '\n'; at++) {
            const int c = toupper((unsigned char)*at);
            if (!strchr(ALPHABETS[i].letters, c) && !strchr(MARKS FILLERS, c))
                break;
            telling += strchr(ALPHABETS[i].telling, c) || strchr(MARKS, c);
        }
        best = (!*at || *at == '\n') && telling > best ? telling : best;
    }
    return best;
}

// Dashes alone are gaps. With a character that no protein has, the labels need no runs. Without one, a linker or a
// repeat must not pass: real labels have few of G and P, and call coil either C or L.
static bool are_labels(struct track track) {
    long telling = 0, all = 0, letters = 0, runs = 0, counts[26] = {0};
    bool is_foreign = false;
    int last = 0;
    for (char *line = track.first; line < track.end; line = next_of(&track, line)) {
        const long count = count_telling(line);
        if (count < 0)
            return false;
        telling += count;
        all += (long)width_of(line, false);
        for (const char *at = line; *at && *at != '\n'; at++) {
            is_foreign |= strchr("BObo" MARKS, *at) && *at != '-';
            if (isalpha((unsigned char)*at))
                letters++, counts[(*at | 32) - 'a']++, runs += *at != last, last = (unsigned char)*at;
        }
    }
    const bool like_protein =
        5 * (counts['G' - 'A'] + counts['P' - 'A']) > letters || (counts['C' - 'A'] && counts['L' - 'A']);
    return 4 * telling >= all && (is_foreign || (letters && 2 * runs <= letters && !like_protein));
}

static bool remove_track(struct track residues, struct track labels) {
    for (char *line = residues.first; line < residues.end; line = next_of(&residues, line)) {
        if (strchr(MARKS, line[strcspn(line, MARKS "\n")]))
            return false;
    }
    if (!are_labels(labels) || are_labels(residues))
        return false;
    for (char *line = labels.first, *next; line < labels.end; line = next) {
        next = next_of(&labels, line);
        memset(line, ' ', strcspn(line, "\n"));
    }
    return true;
}

// The labels follow the whole sequence, or each line of it.
static char *remove_by_widths(char *first, char *end, bool with_spaces) {
    size_t total = 0, head = 0, lines = 0, previous = 0;
    bool in_pairs = true;
    for (char *line = first; line < end; line = next_line(line), lines++) {
        const size_t width = width_of(line, with_spaces);
        in_pairs &= lines % 2 == 0 || width == previous;
        total += previous = width;
    }
    char *second = next_line(first);
    const bool may_wrap = width_of(first, with_spaces) >= NARROWEST_WRAP;
    for (char *line = first, *next; 2 * head < total && (may_wrap || line == first); line = next) {
        head += width_of(line, with_spaces);
        next = next_line(line);
        if (head >= FEWEST_RESIDUES && total % head == 0 && total > head && total / head <= 1 + MOST_TRACKS &&
            remove_track((struct track){first, next, false}, (struct track){next, end, false}))
            return next;
    }
    return in_pairs && may_wrap && lines % 2 == 0 &&
                   remove_track((struct track){first, end, true}, (struct track){second, end, true})
               ? second
               : NULL;
}

char *labels_remove(char *text) {
    char *first = text[strspn(text, " ")] == '\n' ? next_line(text) : text, *end = text + strlen(text), *last = end;
    while (last > first && (last[-1] == '\n' || last[-1] == ' '))
        last--;
    last = memrchr(first, '\n', last - first);
    if (!last || count_telling(last + 1) < 0)
        return NULL;
    char *found = remove_by_widths(first, end, false);
    return found || !strchr(first, ' ') ? found : remove_by_widths(first, end, true);
}
