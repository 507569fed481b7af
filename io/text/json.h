// Puts any bytes into JSON, and reads JSON as Python writes it.
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/text.h"

// A JSON string. Bytes that are not UTF-8, as a file name may have, are read as Latin-1. NULL without memory.
json_t *json_text(const char *text);

// Adds that string, written out.
void text_add_json(struct text *text, const char *string);

// Adds a JSON array of floats, which need not be aligned.
void text_add_floats(struct text *text, const void *floats, size_t count);

// `flags` are jansson's. NaN and Infinity, which JSON lacks, become strings. The caller releases *value.
enum status json_read(const char *path, size_t flags, json_t **value, struct error *error);
