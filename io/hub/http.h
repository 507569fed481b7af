// The two requests that a model download needs.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/observer.h"

struct http_request {
    const char *url;
    const char *token; // sent only to the URL's own scheme, host and port; may be NULL
    const char *label; // for the progress display
    const struct observer *observer;
};

// What the Hub says about a file. Missing values are empty, or -1.
struct http_metadata {
    char commit[80], etag[80];
    int64_t size;
    long refusal; // the status that the request failed with, such as 404; 0 if there was no answer
};

enum status http_describe(const struct http_request *request, struct http_metadata *metadata, struct error *error);

// Continues the file behind `descriptor`, which is open for appending, until it has `size` bytes. A broken connection
// is tried again, and both requests wait as long as a busy server asks them to.
enum status http_download(const struct http_request *request, int descriptor, int64_t size, struct error *error);
