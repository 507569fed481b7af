// fatseq score
#include "pipelines/score/score.h"

#include <math.h>

#include "app/commands.h"
#include "app/console.h"

struct printer {
    struct text line;
    bool perplexities, titled;
};

// Only a wild type past the trained length adds a third column, so that other scans keep their two.
static enum status print_score(void *context, const struct score_row *row, struct error *error) {
    struct printer *printer = context;
    const bool marked = row->beyond && !printer->perplexities;
    if (!printer->titled)
        text_printf(&printer->line, "%s%s%s\n", printer->perplexities ? "id\tpseudo_perplexity" : "mutation\tscore",
                    marked ? "\tbeyond_trained_length" : "", row->other_titles ? row->other_titles : "");
    printer->titled = true;
    text_add_cell(&printer->line, row->name, "");
    text_printf(&printer->line, "\t%s%s%s\n", isnan(row->value) ? "NA" : phrase_format("%.6f", row->value).text,
                marked ? "\t1" : "", row->others ? row->others : "");
    return print_text(&printer->line, error);
}

// FROM-TO or one position. Either may be negative.
static bool parse_range(const char *text, int64_t *from, int64_t *to) {
    const char *dash = strchr(text + 1, '-');
    return parse_integer(dash ? phrase_format("%.*s", (int)(dash - text), text).text : text, -INT32_MAX, INT32_MAX,
                         from) &&
           parse_integer(dash ? dash + 1 : text, *from, INT32_MAX, to);
}

enum status command_score(const struct arguments *arguments, struct error *error) {
    const char *method = arguments->values[FLAG_METHOD], *offset = arguments->values[FLAG_OFFSET];
    const char *range = arguments->values[FLAG_POSITIONS];
    const struct observer *observer;
    struct printer printer = {0};
    struct score_options options = {
        .request = flags_request(arguments),
        .devices = flags_devices(arguments),
        .method = method ? (enum score_method)index_of(method, SCORE_METHOD_NAMES, SCORE_METHOD_COUNT) : SCORE_MASKED,
        .mutations = arguments->values[FLAG_MUTATIONS],
        .column = arguments->values[FLAG_MUTATION_COLUMN],
        .keeps_columns = arguments->values[FLAG_KEEP_COLUMNS],
        .offset = 1,
        .has_range = range,
        .mask_every = arguments->numbers[FLAG_MASK_EVERY],
        .report = print_score,
        .context = &printer,
    };
    if (options.method == SCORE_METHOD_COUNT)
        return FAIL(error, STATUS_USAGE, "--method is masked-marginals, wt-marginals or pseudo-perplexity, not \"%s\"",
                    method);
    if (offset && !parse_integer(offset, -INT32_MAX, INT32_MAX, &options.offset))
        return FAIL(error, STATUS_USAGE, "--offset takes a whole number, not \"%s\"", offset);
    if (options.mutations && options.method == SCORE_PERPLEXITY)
        return FAIL(error, STATUS_USAGE,
                    "pseudo-perplexity is of whole sequences; put the mutants in the FASTA file, and drop --mutations");
    if (range && !parse_range(range, &options.from, &options.to))
        return FAIL(error, STATUS_USAGE, "--positions takes a range like 24-60, not \"%s\"", range);
    if (range && (options.mutations || options.method == SCORE_PERPLEXITY))
        return FAIL(error, STATUS_USAGE, "--positions limits the scan of every substitution; drop it, or %s",
                    options.mutations ? "--mutations" : "--method");
    if (!options.mutations && (options.column || options.keeps_columns))
        return FAIL(error, STATUS_USAGE, "--mutation-column and --keep-columns need a table in --mutations");
    if (options.mask_every && options.method == SCORE_WILDTYPE)
        return FAIL(error, STATUS_USAGE, "wt-marginals masks nothing; drop --mask-every");
    TRY(flags_inputs(arguments, 0, &options.inputs, error));
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    printer.perplexities = options.method == SCORE_PERPLEXITY;
    const enum status status = score(&options, observer, error);
    text_free(&printer.line);
    return status;
}
