// fatseq score
#include "pipelines/score.h"

#include "app/commands.h"
#include "app/console.h"

static enum status print_score(void *line, const char *name, double value, struct error *error) {
    text_add_cell(line, name, "");
    text_printf(line, "\t%.6f\n", value);
    return print_text(line, error);
}

enum status command_score(const struct arguments *arguments, struct error *error) {
    const char *method = arguments->values[FLAG_METHOD], *offset = arguments->values[FLAG_OFFSET];
    const struct observer *observer;
    struct text line = {0};
    struct score_options options = {
        .request = flags_request(arguments),
        .devices = flags_devices(arguments),
        .method = method ? (enum score_method)index_of(method, SCORE_METHOD_NAMES, SCORE_METHOD_COUNT) : SCORE_MASKED,
        .mutations = arguments->values[FLAG_MUTATIONS],
        .offset = 1,
        .mask_every = arguments->numbers[FLAG_MASK_EVERY],
        .report = print_score,
        .context = &line,
    };
    if (options.method == SCORE_METHOD_COUNT)
        return FAIL(error, STATUS_USAGE, "--method is masked-marginals, wt-marginals or pseudo-perplexity, not \"%s\"",
                    method);
    if (offset && !parse_integer(offset, -INT32_MAX, INT32_MAX, &options.offset))
        return FAIL(error, STATUS_USAGE, "--offset takes a whole number, not \"%s\"", offset);
    TRY(flags_inputs(arguments, 0, &options.inputs, error));
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    text_printf(&line, "%s\n", options.method == SCORE_PERPLEXITY ? "id\tpseudo_perplexity" : "mutation\tscore");
    const enum status status = score(&options, observer, error);
    text_free(&line);
    return status;
}
