// SQLite syncs within its own calls, so the thread cannot be told when to act, and looks every few milliseconds.
#include "io/file/writeback.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/system.h"

#define PAUSE_SECONDS 0.004

struct writeback {
    int database, log; // the second is -1 where there is none
    atomic_bool stopped;
    pthread_t thread;
};

static void *write_back(void *context) {
    struct writeback *w = context;
    while (!w->stopped && (w->log < 0 || sync_file_range(w->log, 0, 0, SYNC_FILE_RANGE_WRITE) == 0) &&
           sync_file_range(w->database, 0, 0, SYNC_FILE_RANGE_WRITE) == 0)
        system_sleep(PAUSE_SECONDS);
    return NULL;
}

struct writeback *writeback_start(const char *database, int descriptor) {
    char log[PATH_MAX];
    struct writeback *w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    w->database = descriptor;
    w->log =
        path_format(log, &(struct error){0}, "%s-wal", database) == STATUS_OK ? open(log, O_RDONLY | O_CLOEXEC) : -1;
    if (pthread_create(&w->thread, NULL, write_back, w) == 0)
        return w;
    if (w->log >= 0)
        (void)close(w->log); // only read
    free(w);
    return NULL;
}

void writeback_stop(struct writeback *w) {
    if (!w)
        return;
    w->stopped = true;
    (void)pthread_join(w->thread, NULL); // it fails only for a thread that cannot be joined
    if (w->log >= 0)
        (void)close(w->log); // only read
    free(w);
}
