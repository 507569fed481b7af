// Any part of any contig of a FASTA file.
#pragma once

#include "base/error.h"
#include "base/text.h"

struct genome;

// Uses the file's faidx index if it has a current one, and otherwise first copies its letters to a temporary file.
// `path` must outlive the genome.
enum status genome_open(const char *path, struct genome **opened, struct error *error);

enum status genome_length(const struct genome *genome, const char *contig, int64_t *length, struct error *error);

// Sets `letters` to `count` of them from `start` on, which counts from 1. They are in upper case, with gaps as '-'.
enum status genome_fetch(const struct genome *genome, const char *contig, int64_t start, size_t count,
                         struct text *letters, struct error *error);

void genome_close(struct genome *genome);
