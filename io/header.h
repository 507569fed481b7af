// Splits a FASTA or FASTQ header into an id and a description.
#ifndef FATSEQ_IO_HEADER_H
#define FATSEQ_IO_HEADER_H

#include "base/text.h"

// Fills `out` with the first word, a NUL and the rest, and returns where the rest starts. Both are valid UTF-8
// without NULs, whatever `raw` holds: other bytes are read as Latin-1. The caller checks out->failed.
size_t header_split(const char *raw, size_t length, struct text *out);

#endif
