// fatseq merge
#include "pipelines/shard/merge.h"

#include "app/commands.h"
#include "app/console.h"

enum status conclude_merge(const char *database, const struct store_counts *counts, const struct observer *observer,
                           struct error *error) {
    observer->note("%s: %s = %s done + %s skipped + %s failed", database, as_things(counts->records, "record").text,
                   as_count(counts->done).text, as_count(counts->skipped).text, as_count(counts->failed).text);
    if (counts->failed)
        return FAIL(error, STATUS_FAILED, "the merge is whole, but %s failed; the view records has each one's cause",
                    as_things(counts->failed, "record").text);
    return STATUS_OK;
}

enum status command_merge(const struct arguments *arguments, struct error *error) {
    const char *database = arguments->values[FLAG_OUTPUT];
    const struct observer *observer;
    struct store_counts counts;
    if (!database)
        return FAIL(error, STATUS_USAGE, "name the new database with -o");
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    const enum status status = merge(arguments->operands, arguments->operand_count, database, arguments->command_line,
                                     observer, &counts, error);
    if (status == STATUS_STOPPED)
        return FAIL(error, status, "stopped by a signal; run the same command again to finish");
    return status == STATUS_OK ? conclude_merge(database, &counts, observer, error) : status;
}
