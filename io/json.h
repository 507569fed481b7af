// Puts any bytes into JSON.
#ifndef FATSEQ_IO_JSON_H
#define FATSEQ_IO_JSON_H

#include <jansson.h>

// A JSON string. Bytes that are not UTF-8, as a file name may have, are read as Latin-1. NULL without memory.
json_t *json_text(const char *text);

#endif
