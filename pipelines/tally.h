// Adds up what was read, and says what was wrong with it without saying it a million times.
#ifndef FATSEQ_PIPELINES_TALLY_H
#define FATSEQ_PIPELINES_TALLY_H

#include "base/observer.h"
#include "pipelines/intake.h"

// Starts zeroed, apart from the first two.
struct tally {
    const struct model_description *model;
    int depth; // layers to be computed

    int64_t read, skipped;
    int64_t residues, longest, beyond_trained_length; // of the records that are not skipped
    int64_t gaps, final_stops, replaced, replaced_records, joined;
    double work;
};

void tally_add(struct tally *tally, const struct record *record);

// As tally_add, and tells of the first few skipped records.
void tally_announce(struct tally *tally, const struct chunk *chunk, const struct record *record,
                    const struct observer *observer);

// Tells of each kind of change in one line.
void tally_sum_up(const struct tally *tally, const struct observer *observer);

#endif
