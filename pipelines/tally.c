// The counts and warnings that `embed` and `check` share.
#include "pipelines/tally.h"

#include <inttypes.h>

#include "base/text.h"
#include "io/sequence_reader.h"

enum { MOST_WARNINGS = 10 };

void tally_add(struct tally *tally, const struct record *record) {
    tally->read++;
    tally->joined += record->joined;
    if (!record->usable) {
        tally->skipped++;
        return;
    }
    tally->residues += record->length;
    tally->longest = record->length > tally->longest ? record->length : tally->longest;
    tally->beyond_trained_length += record->beyond;
    tally->tokens += record->tokens;
    tally->most_tokens = record->tokens > tally->most_tokens ? record->tokens : tally->most_tokens;
    tally->gaps += record->gaps;
    tally->final_stops += record->final_stops;
    tally->replaced += record->replaced;
    tally->replaced_records += record->replaced > 0;
    tally->work += record->work;
}

void tally_announce_ignored(const struct record *first, int64_t lines, const struct observer *observer) {
    if (lines)
        observer->note("%s: ignored %s of text above the first header", input_name(first->path),
                       as_things(lines, "line").text);
}

void tally_announce(struct tally *tally, const struct record *record, const struct observer *observer) {
    const char *name = input_name(record->path);
    tally_add(tally, record);
    if (!record->usable && tally->skipped <= MOST_WARNINGS)
        observer->note(
            "%s:%" PRId64 ": skipped \"%.100s%s\": %s", name, record->line, record->id,
            record->start && record->length
                ? phrase_format(":%" PRId64 "-%" PRId64, record->start, record->start + record->length - 1).text
                : "",
            record->note);
    if (record->joined && tally->joined == 1)
        observer->note("%s:%" PRId64 ": \"%.100s\" starts in the middle of a line, and is read as a new record", name,
                       record->line, record->id);
}

static void tell_of_long_records(const struct tally *tally, const struct observer *observer) {
    static const char *const treatments[CONTEXT_COUNT] = {
        [CONTEXT_FULL] = "taken whole",
        [CONTEXT_LOCAL] = "taken with local attention",
        [CONTEXT_WINDOWS] = "taken in overlapping windows",
    };
    const struct model_description *model = &tally->recipe->model;
    const enum context context = tally->recipe->outputs.context;
    const bool is_dna = model->family->tokenizer->alphabet == &DNA;
    observer->note("%s past the trained length of %s %s (the longest has %s): %s, and marked beyond_trained_length%s",
                   as_things(tally->beyond_trained_length, "record").text, as_count(description_span(model)).text,
                   is_dna ? "tokens" : "residues", as_count(tally->most_tokens).text, treatments[context],
                   context != CONTEXT_FULL ? ""
                   : is_dna                ? "; --window keeps within it"
                                           : "; for such proteins --context windows measured best");
}

void tally_sum_up(const struct tally *tally, const struct observer *observer) {
    if (tally->skipped > MOST_WARNINGS)
        observer->note("%s more skipped; after embed, the view records has each one's line and cause",
                       as_count(tally->skipped - MOST_WARNINGS).text);
    if (tally->joined > 1)
        observer->note("%s start in the middle of a line", as_things(tally->joined, "header").text);
    if (tally->gaps || tally->final_stops)
        observer->note("removed %s%s%s", tally->gaps ? as_things(tally->gaps, "gap").text : "",
                       tally->gaps && tally->final_stops ? " and " : "",
                       tally->final_stops ? as_things(tally->final_stops, "final stop").text : "");
    if (tally->replaced)
        observer->note("read %s that the model lacks as %c, in %s", as_things(tally->replaced, "letter").text,
                       tally->recipe->model.family->tokenizer->alphabet->unknown,
                       as_things(tally->replaced_records, "record").text);
    if (tally->beyond_trained_length)
        tell_of_long_records(tally, observer);
}
