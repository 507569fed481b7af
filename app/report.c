// fatseq report
#include "pipelines/query/report.h"

#include "app/commands.h"
#include "app/console.h"

enum status command_report(const struct arguments *arguments, struct error *error) {
    const char *path = arguments->values[FLAG_OUTPUT] ? arguments->values[FLAG_OUTPUT] : "report.html";
    const struct collection_request request = flags_collection(arguments, false);
    const struct observer *observer;
    struct collection *collection;
    TRY(console_observer(arguments->values[FLAG_QUIET], &observer, error));
    TRY(collection_open(&request, observer, &collection, error));
    const enum status status = report_write(collection, path, observer, error);
    collection_close(collection);
    if (status == STATUS_OK)
        observer->note("wrote %s; open it in a browser", path);
    return status;
}
