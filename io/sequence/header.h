// Makes any bytes into valid text, and splits a FASTA or FASTQ header into an id and a description.
#ifndef FATSEQ_IO_SEQUENCE_HEADER_H
#define FATSEQ_IO_SEQUENCE_HEADER_H

#include "base/text.h"

// Adds `raw` as valid UTF-8 without NULs. Other bytes are read as Latin-1.
void text_add_decoded(struct text *text, const char *raw, size_t length);

// Fills `out` with the first word, a NUL and the rest, and returns where the rest starts. Both are decoded
// likewise. The caller checks out->failed.
size_t header_split(const char *raw, size_t length, struct text *out);

#endif
