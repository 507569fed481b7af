// Finds each query's nearest records in a database, exactly.
#ifndef FATSEQ_PIPELINES_SEARCH_SEARCH_H
#define FATSEQ_PIPELINES_SEARCH_SEARCH_H

#include "pipelines/embed/embed.h"
#include "pipelines/search/similarity.h"

#define DEFAULT_METRIC METRIC_STANDARDISED

struct hit {
    const struct entry *query, *target;
    int64_t rank;
    double score, z; // `z` is against this query's scores with all targets
};

struct search_options {
    const char *id;             // a name in the database, whose own record is then no hit; or else
    const char *queries;        // a file of sequences, or a database with the same settings
    struct embed_options embed; // how to embed those sequences
    enum metric metric;
    int64_t k;
    enum status (*report)(void *context, const struct hit *hit, struct error *error);
    void *context;
};

enum status search(const struct collection *collection, const struct search_options *options,
                   const struct observer *observer, struct error *error);

#endif
