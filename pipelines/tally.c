// The counts and warnings that `embed` and `check` share.
#include "pipelines/tally.h"

#include <inttypes.h>

#include "base/text.h"
#include "io/sequence_reader.h"

enum { MOST_WARNINGS = 10 };

void tally_add(struct tally *tally, const struct record *record) {
    tally->read++;
    tally->joined += record->joined;
    if (!record->letters) {
        tally->skipped++;
        return;
    }
    tally->residues += record->length;
    tally->longest = record->length > tally->longest ? record->length : tally->longest;
    tally->beyond_trained_length += record->length > tally->model->family->trained_length;
    tally->gaps += record->gaps;
    tally->final_stops += record->final_stops;
    tally->replaced += record->replaced;
    tally->replaced_records += record->replaced > 0;
    tally->work += description_work(tally->model, tally->depth, record->length);
}

void tally_announce(struct tally *tally, const struct chunk *chunk, const struct record *record,
                    const struct observer *observer) {
    const char *name = input_name(chunk->path);
    if (chunk->ignored_lines && record == chunk->records)
        observer->note("%s: ignored %s of text above the first header", name,
                       as_things(chunk->ignored_lines, "line").text);
    tally_add(tally, record);
    if (!record->letters && tally->skipped <= MOST_WARNINGS)
        observer->note("%s:%" PRId64 ": skipped \"%.100s\": %s", name, record->line, record->id, record->note);
    if (record->joined && tally->joined == 1)
        observer->note("%s:%" PRId64 ": \"%.100s\" starts in the middle of a line, and is read as a new record", name,
                       record->line, record->id);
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
                       tally->model->family->tokenizer->unknown, as_things(tally->replaced_records, "record").text);
    if (tally->beyond_trained_length)
        observer->note("%s past the trained length of %s residues (the longest has %s): taken whole, and marked "
                       "beyond_trained_length",
                       as_things(tally->beyond_trained_length, "record").text,
                       as_count(tally->model->family->trained_length).text, as_count(tally->longest).text);
}
