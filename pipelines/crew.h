// A thread for each device, which loads the model and then computes whatever batch comes next.
#ifndef FATSEQ_PIPELINES_CREW_H
#define FATSEQ_PIPELINES_CREW_H

#include "base/text.h"
#include "kernels/devices.h"
#include "pipelines/batch.h"

struct crew;

// Returns while the workers are still loading.
enum status crew_start(const struct model *model, const struct outputs *outputs, const struct device_list *devices,
                       int threads, const struct observer *observer, struct crew **started, struct error *error);

struct crew_description {
    char devices[1024];
    enum precision precision;
    int32_t batch_tokens; // what suits them all
};

// Waits until all have loaded the model.
enum status crew_await(struct crew *crew, struct crew_description *description, struct error *error);

// Whether enough batches are out to keep every worker busy. Up to two more may still be submitted.
bool crew_is_full(const struct crew *crew);
bool crew_is_idle(const struct crew *crew);

void crew_submit(struct crew *crew, struct batch *batch);

// Gives a batch back, computed or with its failure, or NULL if none is ready within `seconds`.
struct batch *crew_collect(struct crew *crew, double seconds);

// Makes all batches come back soon, unfinished.
void crew_cancel(struct crew *crew);

// Only while it is idle. Shares are averaged over the workers, and memory is the most that any holds.
struct backend_usage crew_usage(struct crew *crew);

// Outcomes point into the crew, so batches must be stored first.
void crew_close(struct crew *crew);

#endif
