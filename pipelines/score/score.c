// A mutation's score is the sum over its substitutions of log p(new letter) - log p(old letter).
#include "pipelines/score/score.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/sequence/reader.h"
#include "io/table/mutations.h"
#include "pipelines/input/summary.h"
#include "pipelines/score/marginals.h"

#define AMINO_ACIDS "ACDEFGHIKLMNPQRSTVWY"

const char *const SCORE_METHOD_NAMES[SCORE_METHOD_COUNT] = {"masked-marginals", "wt-marginals", "pseudo-perplexity"};

struct scorer {
    const struct score_options *options;
    struct loaded_model loaded;
    struct input_summary summary;
    struct record *wild_type;
    struct mutation_list list;
    bool *wanted;
    float (*log_p)[26];
};

// Checking the mutations

static bool fits(const struct record *protein, const struct substitution *s, int64_t offset) {
    return s->position >= offset && s->position - offset < protein->length &&
           protein->letters[s->position - offset] == s->from;
}

// Finds the offset nearest to the given one at which all substitutions fit.
static struct phrase suggest_offset(const struct scorer *scorer) {
    const struct substitution *all = scorer->list.substitutions.items;
    const int64_t given = scorer->options->offset;
    int64_t best = INT64_MAX;
    for (int64_t at = 0; at < scorer->wild_type->length; at++) {
        const int64_t offset = all[0].position - at;
        size_t fitting = 0;
        while (fitting < scorer->list.substitutions.count && fits(scorer->wild_type, &all[fitting], offset))
            fitting++;
        if (fitting == scorer->list.substitutions.count &&
            (best == INT64_MAX || llabs(offset - given) < llabs(best - given)))
            best = offset;
    }
    return best == INT64_MAX ? phrase_format("no ‹offset› fits all the mutations, so check the sequence")
                             : phrase_format("all the mutations fit with ‹offset› %" PRId64, best);
}

static enum status check_mutation(struct scorer *scorer, const struct mutation *mutation, struct error *error) {
    const struct record *protein = scorer->wild_type;
    const struct substitution *own = scorer->list.substitutions.items + mutation->first;
    for (const struct substitution *s = own; s < own + mutation->count; s++) {
        const int64_t at = s->position - scorer->options->offset;
        if (at < 0 || at >= protein->length)
            return FAIL(error, STATUS_BAD_INPUT, "position %" PRId64 " is outside the %s of the wild type; %s",
                        s->position, as_things(protein->length, "residue").text, suggest_offset(scorer).text);
        if (protein->letters[at] != s->from)
            return FAIL(error, STATUS_BAD_INPUT, "the wild type has %c at position %" PRId64 ", not %c; %s",
                        protein->letters[at], s->position, s->from, suggest_offset(scorer).text);
        if (!strchr(PROTEIN.letters, s->to))
            return FAIL(error, STATUS_BAD_INPUT, "%c is not an amino acid that the model knows", s->to);
        for (const struct substitution *earlier = own; earlier < s; earlier++) {
            if (earlier->position == s->position)
                return FAIL(error, STATUS_BAD_INPUT, "it changes position %" PRId64 " twice", s->position);
        }
        scorer->wanted[at] = true;
    }
    return STATUS_OK;
}

static enum status read_mutations(struct scorer *scorer, struct error *error) {
    const char *path = scorer->options->mutations;
    TRY(mutations_read(path, &scorer->list, error));
    scorer->wanted = calloc(scorer->wild_type->length, sizeof *scorer->wanted);
    if (!scorer->wanted)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < scorer->list.mutations.count; i++) {
        const struct mutation *mutation = &scorer->list.mutations.items[i];
        if (check_mutation(scorer, mutation, error) != STATUS_OK)
            return FAIL(error, STATUS_BAD_INPUT, "%s:%" PRId64 ": %.60s: %s", input_name(path), mutation->line,
                        mutation->name, error->text);
    }
    return STATUS_OK;
}

// Scoring

static enum status predict(struct scorer *scorer, const struct record *protein, struct error *error) {
    const struct score_options *options = scorer->options;
    struct loaded_model *loaded = &scorer->loaded;
    if (!loaded->engine) {
        TRY(loaded_model_choose_devices(loaded, error));
        loaded_model_announce(loaded);
        TRY(loaded_model_start(loaded, &loaded->config.outputs, error));
    }
    free(scorer->log_p);
    scorer->log_p = calloc(protein->length, sizeof *scorer->log_p);
    if (!scorer->log_p)
        return FAIL_NO_MEMORY(error);
    const struct marginals marginals = {protein, scorer->wanted, options->method != SCORE_WILDTYPE, options->mask_every,
                                        scorer->log_p};
    return marginals_compute(loaded, &marginals, error);
}

static double log_ratio(const struct scorer *scorer, int64_t at, char to) {
    return (double)scorer->log_p[at][to - 'A'] - scorer->log_p[at][scorer->wild_type->letters[at] - 'A'];
}

static enum status report_mutations(const struct scorer *scorer, struct error *error) {
    const struct score_options *options = scorer->options;
    for (size_t i = 0; i < scorer->list.mutations.count; i++) {
        const struct mutation *mutation = &scorer->list.mutations.items[i];
        double sum = 0;
        for (size_t j = mutation->first; j < mutation->first + mutation->count; j++)
            sum += log_ratio(scorer, scorer->list.substitutions.items[j].position - options->offset,
                             scorer->list.substitutions.items[j].to);
        TRY(options->report(options->context, mutation->name, sum, scorer->wild_type->beyond, error));
    }
    for (int64_t at = 0; !options->mutations && at < scorer->wild_type->length; at++) {
        const char from = scorer->wild_type->letters[at];
        for (const char *to = AMINO_ACIDS; *to; to++) {
            if (*to != from)
                TRY(options->report(options->context,
                                    phrase_format("%c%" PRId64 "%c", from, at + options->offset, *to).text,
                                    log_ratio(scorer, at, *to), scorer->wild_type->beyond, error));
        }
    }
    return STATUS_OK;
}

static enum status report_perplexity(struct scorer *scorer, const struct record *protein, struct error *error) {
    double sum = 0;
    TRY(predict(scorer, protein, error));
    for (int64_t at = 0; at < protein->length; at++)
        sum += scorer->log_p[at][protein->letters[at] - 'A'];
    return scorer->options->report(scorer->options->context, protein->id, exp(-sum / (double)protein->length),
                                   protein->beyond, error);
}

static enum status take_protein(void *context, struct record *record, struct error *error) {
    struct scorer *scorer = context;
    enum status status = STATUS_OK;
    if (scorer->options->method == SCORE_PERPLEXITY) {
        summary_announce(&scorer->summary, record, scorer->loaded.observer);
        status = record->usable ? report_perplexity(scorer, record, error) : STATUS_OK;
    } else if (scorer->wild_type || !record->usable) {
        status = FAIL(error, STATUS_BAD_INPUT, "%s:%" PRId64 ": \"%.100s\": %s", input_name(record->path), record->line,
                      record->id, record->usable ? "this is a second record, and the wild type is one" : record->note);
    } else {
        summary_add(&scorer->summary, record);
        summary_warn_of_context(&scorer->summary, record, scorer->loaded.observer);
        scorer->wild_type = record;
        return STATUS_OK;
    }
    free(record);
    return status;
}

static enum status perform(struct scorer *scorer, struct error *error) {
    const struct score_options *options = scorer->options;
    struct run_config *config = &scorer->loaded.config;
    struct reading reading;
    TRY(devices_check_request(options->devices.device, error));
    TRY(run_config_make(options->request, NULL, NULL, scorer->loaded.observer, config, error));
    if (config->model.family->tokenizer->alphabet != &PROTEIN)
        return FAIL(error, STATUS_USAGE, "score needs a protein model, and %s reads DNA", config->source.name);
    marginals_prepare(config);
    TRY(reading_prepare(&options->inputs, config, &reading, error));
    reading.take = take_protein;
    reading.context = scorer;
    TRY(reading_run(&reading, 0, error));
    if (!scorer->wild_type)
        return STATUS_OK;
    if (options->mutations)
        TRY(read_mutations(scorer, error));
    TRY(predict(scorer, scorer->wild_type, error));
    return report_mutations(scorer, error);
}

enum status score(const struct score_options *options, const struct observer *observer, struct error *error) {
    struct scorer scorer = {options, .loaded = {.options = options->devices, .observer = observer},
                            .summary = {.config = &scorer.loaded.config}};
    const enum status status = perform(&scorer, error);
    if (status == STATUS_OK)
        summary_conclude(&scorer.summary, observer);
    loaded_model_close(&scorer.loaded);
    mutations_free(&scorer.list);
    free(scorer.wild_type);
    free(scorer.wanted);
    free(scorer.log_p);
    return status;
}
