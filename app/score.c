// fatseq score
#include "pipelines/score.h"

#include <stdio.h>

#include "app/commands.h"
#include "app/console.h"

struct table {
    const char *titles; // until they have been printed
    struct text cell;
};

static enum status print_score(void *context, const char *name, double value, struct error *error) {
    struct table *table = context;
    table->cell.length = 0;
    text_add_cell(&table->cell, name, "");
    if (table->cell.failed)
        return FAIL_NO_MEMORY(error);
    printf("%s%s\t%.6f\n", table->titles, table->cell.data, value);
    table->titles = "";
    return check_output(error);
}

enum status command_score(const struct arguments *arguments, struct error *error) {
    const char *method = arguments->values[FLAG_METHOD], *offset = arguments->values[FLAG_OFFSET];
    const struct observer *observer;
    struct table table = {0};
    struct score_options options = {
        .request = flags_request(arguments),
        .devices = flags_devices(arguments),
        .method = method ? (enum score_method)index_of(method, SCORE_METHOD_NAMES, SCORE_METHOD_COUNT) : SCORE_MASKED,
        .mutations = arguments->values[FLAG_MUTATIONS],
        .offset = 1,
        .mask_every = arguments->numbers[FLAG_MASK_EVERY],
        .report = print_score,
        .context = &table,
    };
    if (options.method == SCORE_METHOD_COUNT)
        return FAIL(error, STATUS_USAGE, "--method is masked-marginals, wt-marginals or pseudo-perplexity, not \"%s\"",
                    method);
    if (offset && !parse_integer(offset, -INT32_MAX, INT32_MAX, &options.offset))
        return FAIL(error, STATUS_USAGE, "--offset takes a whole number, not \"%s\"", offset);
    TRY(flags_inputs(arguments, &options.inputs, error));
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    table.titles = options.method == SCORE_PERPLEXITY ? "id\tpseudo_perplexity\n" : "mutation\tscore\n";
    const enum status status = score(&options, observer, error);
    text_free(&table.cell);
    return status;
}
