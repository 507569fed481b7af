// fatseq search
#include "pipelines/search/search.h"

#include <inttypes.h>
#include <unistd.h>

#include "app/commands.h"
#include "app/console.h"

static enum status print_hit(void *context, const struct hit *hit, struct error *error) {
    struct text *line = context;
    const struct entry *query = hit->query, *target = hit->target;
    text_add_cell(line, query->id, "");
    text_add(line, "\t", 1);
    text_add_cell(line, target->id, "");
    text_printf(line,
                "\t%" PRId64 "\t%.6f\t%.2f\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%d\t%d\t",
                hit->rank, hit->score, hit->z, query->start, query->stop, target->start, target->stop, target->ordinal,
                query->beyond, target->beyond);
    text_add_cell(line, target->name ? target->name : target->description, "");
    text_add(line, "\n", 1);
    return print_text(line, error);
}

static enum status warn_of_full_attention(const char *database, const char *input, int64_t count, int64_t limit,
                                          struct error *error) {
    struct text command = {0};
    text_add_shell_word(&command, input ? input : "INPUT...");
    text_printf(&command, " -o NEW.sqlite --reuse ");
    text_add_shell_word(&command, database);
    const bool failed = command.failed;
    if (!failed)
        say("warning: %s has %s longer than %s with --context full, whose hits mean little. This computes "
            "just those again: fatseq embed %s",
            database, as_things(count, "record").text, as_count(limit).text, command.data);
    text_free(&command);
    return failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static enum status parse_metric(const char *name, enum metric *metric, struct error *error) {
    static const char *const american[METRIC_COUNT] = {"cosine", "centered", "standardized"};
    *metric = name ? (enum metric)index_of(name, METRIC_NAMES, METRIC_COUNT) : DEFAULT_METRIC;
    if (name && *metric == METRIC_COUNT)
        *metric = (enum metric)index_of(name, american, METRIC_COUNT);
    return *metric < METRIC_COUNT
               ? STATUS_OK
               : FAIL(error, STATUS_USAGE, "--metric is cosine, centred or standardised, not \"%s\"", name);
}

enum status command_search(const struct arguments *arguments, struct error *error) {
    const struct collection_request request = flags_collection(arguments, true);
    const struct observer *observer;
    struct collection *collection;
    struct text line = {0};
    struct search_options options = {
        .id = arguments->values[FLAG_ID],
        .queries = arguments->operand_count > 1 ? arguments->operands[1] : NULL,
        .request = flags_request(arguments),
        .devices = flags_devices(arguments),
        .k = arguments->numbers[FLAG_HITS],
        .report = print_hit,
        .warn = warn_of_full_attention,
        .context = &line,
    };
    if (!options.id == !options.queries)
        return FAIL(error, STATUS_USAGE, "give either a file of queries or --id; see fatseq search --help");
    if (arguments->values[FLAG_CONTEXT] && (options.id || file_is_sqlite(options.queries)))
        return FAIL(error, STATUS_USAGE, "--context is for queries that have yet to be embedded, and these have been");
    if (options.queries && file_is_sqlite(options.queries) && !file_is_sqlite(request.path) &&
        !access(request.path, F_OK))
        return FAIL(error, STATUS_USAGE, "the database comes first: fatseq search %s %s", options.queries,
                    request.path);
    TRY(parse_metric(arguments->values[FLAG_METRIC], &options.metric, error));
    TRY(flags_inputs(arguments, 1, &options.inputs, error));
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    TRY(collection_open(&request, observer, &collection, error));
    text_printf(&line,
                "query\ttarget\trank\tscore\tz\tquery_start\tquery_stop\ttarget_start\ttarget_stop\ttarget_ordinal\t"
                "query_beyond_trained_length\ttarget_beyond_trained_length\tdescription\n");
    enum status status = search(collection, &options, observer, error);
    if (status == STATUS_OK)
        status = print_text(&line, error); // the titles, if there was no hit
    text_free(&line);
    collection_close(collection);
    return status;
}
