// The name under which a record is filed, as a dataset or as a file.
#pragma once

#include "io/store/reading.h"

enum keys { KEYS_ID, KEYS_ACCESSION, KEYS_HEADER, KEYS_COUNT };

extern const char *const KEYS_NAMES[KEYS_COUNT];

// Adds the id and the description, as a FASTA header has them.
void name_add_header(struct text *text, const struct entry *entry);

// Replaces `name`. It has no '/' or '@' and is not ".", so "@ORDINAL" behind it makes it unique. It may be empty.
void name_record(struct text *name, const struct entry *entry, enum keys keys);
