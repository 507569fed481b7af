// Embeds a file of queries in the way that a database's own records were.
#pragma once

#include "pipelines/input/summary.h"
#include "pipelines/search/search.h"

struct query_embedder {
    // Given by the caller. `reserve` is asked for the place of each query's vector, in input order. It may first call
    // queries_await, and then use the places that it gave before for other queries.
    const struct collection *targets;
    const struct search_options *options;
    const struct observer *observer;
    enum status (*reserve)(void *context, const struct entry *query, float **vector, struct error *error);
    void *context;

    struct settings settings;
    int64_t unlike; // how many queries are long enough for their context and the targets' to differ

    struct loaded_model loaded;
    struct input_summary summary;
    int64_t alike_tokens;
    double started, fraction;
};

// When it returns, every reserved vector is in its place.
enum status queries_embed(struct query_embedder *embedder, struct error *error);

// Waits for the vectors that have been reserved so far.
enum status queries_await(struct query_embedder *embedder, struct error *error);
