// Sends what has been written to a database and to any log on to the disk, from a thread of its own. A sync then finds
// little left to wait for. It is only a hint, and the sync still reports any failure.
#pragma once

struct writeback;

// The descriptor is the database's, and must outlive the writeback. NULL if it cannot start.
struct writeback *writeback_start(const char *database, int descriptor);

// It may be NULL.
void writeback_stop(struct writeback *w);
