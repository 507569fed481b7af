// Joins shards into the database that one run over all the input would have made.
#pragma once

#include "base/observer.h"
#include "io/store/store.h"

// It works in `database`.merging, and goes on from there after a stop. It changes no shard. It succeeds only once it
// has read all of `database` back, also where that already was this merge. `counts` gets the numbers of records alone.
enum status merge(char *const *shards, int count, const char *database, const char *command,
                  const struct observer *observer, struct store_counts *counts, struct error *error);
