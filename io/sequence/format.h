// Tells from its start whether a file of sequences is a table, or in a format that has to be converted first.
#pragma once

#include "io/sequence/reader.h"

// Leaves the stream unread. A file that is no table is taken for FASTA or FASTQ, and `if_headless` is what to say if
// it then has no header.
enum status format_find(const struct sequence_source *source, struct text_stream *stream, bool *is_table,
                        struct error *if_headless, struct error *error);
