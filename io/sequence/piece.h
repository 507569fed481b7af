// One shard's share of the input, cleaned: a bgzip FASTA file whose comment lines keep all else about its records.
#pragma once

#include "base/error.h"
#include "io/sequence/record.h"

// A piece is its head, its records and its tail. `rules` says in one line how the records were made.
void piece_add_head(struct text *text, const char *rules, const struct manifest *manifest);
void piece_add_record(struct text *text, const struct record *record);
void piece_add_tail(struct text *text, const struct manifest *manifest);

// Compresses `text` onto the end of a file. With `last`, all of the file is then on the disk.
enum status piece_append(const char *path, const struct text *text, bool last, struct error *error);

// The record and its strings last through the call. `offset` is how many bytes of the file have been taken.
typedef enum status piece_visitor(void *context, struct record *record, double offset, struct error *error);

// Fills the manifest as it goes, and refuses a piece that was made by other rules.
enum status piece_read(const char *path, const char *rules, struct manifest *manifest, piece_visitor *visit,
                       void *context, struct error *error);
