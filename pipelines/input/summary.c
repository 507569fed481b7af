// The counts and warnings that `embed` and `check` share.
#include "pipelines/input/summary.h"

#include <inttypes.h>

#include "base/text.h"
#include "io/sequence/reader.h"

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
    tally->past_full_limit += record->tokens > tally->recipe->outputs.context.full_limit;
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

static const char *token_unit(const struct tally *tally) {
    return tally->recipe->model.family->tokenizer->widest > 1 ? "token" : tally_unit(tally);
}

void tally_warn_of_context(struct tally *tally, const struct record *record, const struct observer *observer) {
    const struct context_rule rule = tally->recipe->outputs.context;
    if (tally->warned_of_context || rule.kind != CONTEXT_FULL || !record->usable || record->tokens <= rule.full_limit)
        return;
    tally->warned_of_context = true;
    observer->notice("warning: %s:%" PRId64 ": \"%.100s\" has %s and gets --context full. Past %s, that loses what a "
                     "sequence is made of: its domains go unrecognised, and its vectors and scores come to mean "
                     "nothing. --context auto keeps them, and changes no shorter record",
                     input_name(record->path), record->line, record->id,
                     as_things(record->tokens, token_unit(tally)).text, as_count(rule.full_limit).text);
}

void tally_announce(struct tally *tally, const struct record *record, const struct observer *observer) {
    const char *name = input_name(record->path);
    tally_add(tally, record);
    tally_warn_of_context(tally, record, observer);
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

static struct phrase treatment(const struct tally *tally) {
    const struct context_rule rule = tally->recipe->outputs.context;
    if (rule.kind == CONTEXT_LOCAL || rule.kind == CONTEXT_WINDOWS)
        return phrase_format(rule.kind == CONTEXT_LOCAL ? "with local attention" : "in overlapping windows");
    if (!tally->past_full_limit)
        return phrase_format("whole");
    return phrase_format(rule.kind == CONTEXT_FULL ? "whole, which spoils the %s past %s"
                                                   : "in overlapping windows (the %s past %s) or whole",
                         as_count(tally->past_full_limit).text, as_count(rule.full_limit).text);
}

static void tell_of_long_records(const struct tally *tally, const struct observer *observer) {
    observer->note(
        "%s past the trained length of %s (the longest has %s): taken %s, and marked beyond_trained_length%s",
        as_things(tally->beyond_trained_length, "record").text,
        as_things(tally->recipe->outputs.context.span, token_unit(tally)).text, as_count(tally->most_tokens).text,
        treatment(tally).text,
        tally->recipe->model.family->tokenizer->alphabet == &DNA ? "; --window keeps within it" : "");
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
