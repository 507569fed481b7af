// Adds up what was read, and says what was wrong with it without saying it a million times.
#pragma once

#include "io/sequence/signs.h"
#include "pipelines/setup/run_config.h"

// Starts zeroed, apart from the first.
struct input_summary {
    const struct run_config *config;

    int64_t read, skipped;
    int64_t residues, tokens, longest, most_tokens, beyond_trained_length; // of the records that are not skipped
    int64_t gaps, final_stops, replaced, replaced_records, joined;
    int64_t signs[SIGN_COUNT]; // the records that have each
    double work;
    int64_t past_full_limit;
    bool warned_of_context;
};

// "residue" or "base"
static inline const char *summary_unit(const struct input_summary *summary) {
    return summary->config->model.family->tokenizer->alphabet->unit;
}

void summary_add(struct input_summary *summary, const struct record *record);

// Warns, once, if a record is about to get full attention at a length where that fails.
void summary_warn_of_context(struct input_summary *summary, const struct record *record,
                             const struct observer *observer);

// As summary_add and summary_warn_of_context, and tells of the first few skipped records, and of the first with each
// sign.
void summary_announce(struct input_summary *summary, const struct record *record, const struct observer *observer);

// Tells of each kind of change in one line.
void summary_conclude(const struct input_summary *summary, const struct observer *observer);
