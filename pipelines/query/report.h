// Writes one self-contained HTML page about a database.
#ifndef FATSEQ_PIPELINES_QUERY_REPORT_H
#define FATSEQ_PIPELINES_QUERY_REPORT_H

#include "pipelines/query/collection.h"

enum status report_write(const struct collection *collection, const char *path, const struct observer *observer,
                         struct error *error);

#endif
