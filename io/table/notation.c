// A change is a residue, its position and what becomes of it. Several have punctuation between them.
#include "io/table/notation.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "io/sequence/residues.h"
#include "io/table/row.h"

#define ALWAYS_BETWEEN ":,;+/|& []()"
#define BETWEEN ALWAYS_BETWEEN "_-" // the last two also stand for a stop or a deletion
#define DELTA "\u0394"

static void add(struct substitutions *found, struct substitution substitution) {
    struct substitution *added = found ? ARRAY_ADD(&found->all) : &substitution;
    if (added)
        *added = substitution;
    else
        found->failed = true;
}

static bool take(const char **at, const char *word) {
    const bool there = !strncasecmp(*at, word, strlen(word));
    *at += there ? strlen(word) : 0;
    return there;
}

// '*' for a stop, or 0 for none.
static char take_residue(const char **at) {
    if (take(at, "stop") || take(at, "ter") || take(at, "*"))
        return '*';
    const char coded = residue_of_code(*at);
    const char letter = coded ? coded : isalpha((unsigned char)**at) ? (char)toupper((unsigned char)**at) : 0;
    *at += coded ? 3 : letter != 0;
    return letter;
}

static bool take_position(const char **at, int64_t *position) {
    char *end;
    if (!isdigit((unsigned char)(*at)[**at == '-']))
        return false;
    *position = strtoll(*at, &end, 10);
    *at = end;
    return llabs(*position / 2) < INT32_MAX;
}

static bool take_indel(const char **at) {
    return take(at, "del") || take(at, "ins") || take(at, "dup") || take(at, "fs") || take(at, "ext") ||
           take(at, DELTA);
}

// Reads one change. It stops early in one that is no substitution.
static enum change take_change(const char **at, struct substitution *s) {
    int64_t last;
    const bool starts_as_indel = take_indel(at) || take(at, "-");
    s->from = take_residue(at);
    if (!take_position(at, &s->position))
        return CHANGE_UNREADABLE;
    const char *range = *at; // as in K2_A4del
    if (take(&range, "_") || take(&range, "-")) {
        (void)take_residue(&range); // it may be left out
        *at = take_position(&range, &last) && take_indel(&(const char *){range}) ? range : *at;
    }
    if (starts_as_indel || take_indel(at))
        return CHANGE_INDEL;
    (void)(take(at, "->") || take(at, ">")); // an arrow is optional
    s->to = take(at, "=") ? s->from : take_residue(at);
    if (take_indel(at) || (s->from && !s->to && (take(at, "-") || take(at, "~"))))
        return CHANGE_INDEL;
    if (s->from && (s->from == '*' || s->to == '*' || (!s->to && (take(at, "_") || take(at, ".")))))
        return CHANGE_STOP;
    if (s->from && !s->to && take(at, "?"))
        return CHANGE_MISSING;
    if (!s->from || !s->to || (**at && !strchr(BETWEEN, **at)))
        return CHANGE_UNREADABLE;
    return s->to == 'X' && s->from != 'X' ? CHANGE_TO_X : CHANGE_SUBSTITUTIONS;
}

static enum change parse_changes(const char *at, struct substitutions *found) {
    enum change worst = CHANGE_SUBSTITUTIONS;
    for (at += strspn(at, "[( ");;) {
        struct substitution substitution = {0};
        (void)take(&at, "p."); // each change may repeat it
        at += strspn(at, "[(");
        const enum change change = take(&at, "=") ? CHANGE_SUBSTITUTIONS : take_change(&at, &substitution);
        if (change == CHANGE_UNREADABLE)
            return change;
        if (substitution.from && change == CHANGE_SUBSTITUTIONS)
            add(found, substitution);
        worst = worst ? worst : change;
        at += change ? strcspn(at, ALWAYS_BETWEEN) : 0;
        at += strspn(at, BETWEEN);
        if (!*at)
            return worst;
    }
}

enum change notation_parse(const char *text, struct substitutions *found) {
    const char *hgvs = strstr(text, ":p.");
    const size_t before = found ? found->all.count : 0;
    if (is_one_of(text, "wt wildtype parent native sy syn synonymous silent"))
        return CHANGE_SUBSTITUTIONS;
    if (!text[strspn(text, "-.?")] || is_one_of(text, "na n/a nan none null <na> p? p0 p0?"))
        return CHANGE_MISSING;
    enum change change = parse_changes(text, found);
    if (change == CHANGE_UNREADABLE && hgvs && strcspn(text, "=") > (size_t)(hgvs - text) &&
        (!found || found->all.count == before))
        change = parse_changes(hgvs + 1, found); // after the name of a reference sequence
    if (change != CHANGE_SUBSTITUTIONS && found)
        found->all.count = before;
    return change;
}

enum change notation_compare(const char *sequence, const char *wild_type, int64_t length, int64_t offset,
                             struct substitutions *found) {
    int64_t count = 0, differing = 0;
    enum change change = CHANGE_SUBSTITUTIONS;
    while (isalpha((unsigned char)sequence[count]) || sequence[count] == '*' || sequence[count] == '-')
        count++;
    if (sequence[count] || !count)
        return CHANGE_UNREADABLE;
    count -= count > length && sequence[count - 1] == '*';
    if (memchr(sequence, '*', count))
        return CHANGE_STOP;
    if (count != length || memchr(sequence, '-', count))
        return CHANGE_INDEL;
    for (int64_t i = 0; i < length; i++) {
        const char letter = (char)toupper((unsigned char)sequence[i]);
        differing += letter != wild_type[i];
        change = letter == 'X' && wild_type[i] != 'X' ? CHANGE_TO_X : change;
    }
    if (2 * differing > length && differing > 4) // it is some other protein
        return CHANGE_UNREADABLE;
    for (int64_t i = 0; i < length && change == CHANGE_SUBSTITUTIONS; i++) {
        const char letter = (char)toupper((unsigned char)sequence[i]);
        if (letter != wild_type[i])
            add(found, (struct substitution){i + offset, wild_type[i], letter});
    }
    return change;
}
