// How long-running work talks to the person who is waiting for it.
#pragma once

#include <stdbool.h>

struct progress {
    const char *detail; // "8,200 records, 4,100,000 residues/s"
    double fraction;    // 0 to 1, or negative if unknown
    double seconds_left;
};

// Only `stop_requested` may be called from other threads.
struct observer {
    void (*note)(const char *format, ...) __attribute__((format(printf, 1, 2)));
    void (*notice)(const char *format, ...) __attribute__((format(printf, 1, 2))); // a note that --quiet lets through
    void (*progress)(const struct progress *progress); // cheap to call often; NULL ends the display
    bool (*stop_requested)(void);
};
