// A sequence, or a region of one, on its way from an input to the database.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/text.h"

enum strand { STRAND_NONE, STRAND_FORWARD, STRAND_REVERSE, STRAND_BOTH }; // these numbers are stored

#define BED_DESCRIPTION "BED region" // an index has no descriptions, so regions all get this one

struct record {
    struct record *next;

    // What the database keeps
    const char *id, *description;
    const char *name; // from a BED file; may be NULL
    const char *note; // why it is skipped, or what was changed; may be NULL
    int64_t line, length, unknown;
    int64_t start; // of a region, from 1; 0 for a whole sequence
    enum strand strand;
    bool usable;          // or else it is skipped
    bool beyond;          // past the model's trained length
    uint8_t hash[16];     // of the cleaned letters, if it is usable
    uint64_t fingerprint; // of the letters as they were read
    int64_t ordinal;      // in a shard: its place among the records of all shards, from 1; else 0
    int origin;           // which input it is from
    bool reread;          // the first version of the input rules made another record of the same lines

    // What computing needs
    const char *letters; // cleaned, and of the forward strand; NULL unless it is usable
    int64_t tokens;      // without the special ones
    double work;
    int64_t sequence; // for the taker's use

    // What the summary tells
    const char *path;
    int64_t gaps, final_stops, replaced;
    bool joined;
    unsigned signs;      // a set of those in io/sequence/signs.h
    const char *remarks; // on its file, as io/text/remarks.h has them; may be NULL
};

// Copies a record and its strings into one allocation, except for `path`. NULL without memory.
struct record *record_copy(const struct record *from);

// About the memory that a copy takes. The split into shards depends on it, so it is the same in every release.
size_t record_bytes(const struct record *record);

// A hash of all that tells it from another record of an input.
uint64_t record_identity(const struct record *record);

void records_free(struct record *first);

// What all shards of one split have in common. Starts zeroed.
struct manifest {
    ARRAY(char *) paths; // of the inputs: absolute, or "-"
    struct phrase split; // from split_hash_name; empty until they have all been read
};

// Counts and hashes the records of all shards, in input order. Starts zeroed.
struct split_hash {
    int64_t count;
    uint64_t hash[2];
};

void split_hash_add(struct split_hash *split_hash, const struct record *record);
struct phrase split_hash_name(const struct split_hash *split_hash);

bool manifest_add(struct manifest *manifest, const char *path); // false without memory
void manifest_free(struct manifest *manifest);
