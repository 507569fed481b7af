// fatseq score
#include "pipelines/score/score.h"

#include "app/commands.h"
#include "app/console.h"

struct printer {
    struct text line;
    bool perplexities, titled;
};

// Only a wild type past the trained length adds a third column, so that other scans keep their two.
static enum status print_score(void *context, const char *name, double value, bool beyond, struct error *error) {
    struct printer *printer = context;
    const bool marked = beyond && !printer->perplexities;
    if (!printer->titled)
        text_printf(&printer->line, "%s%s\n", printer->perplexities ? "id\tpseudo_perplexity" : "mutation\tscore",
                    marked ? "\tbeyond_trained_length" : "");
    printer->titled = true;
    text_add_cell(&printer->line, name, "");
    text_printf(&printer->line, "\t%.6f%s\n", value, marked ? "\t1" : "");
    return print_text(&printer->line, error);
}

enum status command_score(const struct arguments *arguments, struct error *error) {
    const char *method = arguments->values[FLAG_METHOD], *offset = arguments->values[FLAG_OFFSET];
    const struct observer *observer;
    struct printer printer = {0};
    struct score_options options = {
        .request = flags_request(arguments),
        .devices = flags_devices(arguments),
        .method = method ? (enum score_method)index_of(method, SCORE_METHOD_NAMES, SCORE_METHOD_COUNT) : SCORE_MASKED,
        .mutations = arguments->values[FLAG_MUTATIONS],
        .offset = 1,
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
    if (options.mask_every && options.method == SCORE_WILDTYPE)
        return FAIL(error, STATUS_USAGE, "wt-marginals masks nothing; drop --mask-every");
    TRY(flags_inputs(arguments, 0, &options.inputs, error));
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    printer.perplexities = options.method == SCORE_PERPLEXITY;
    const enum status status = score(&options, observer, error);
    text_free(&printer.line);
    return status;
}
