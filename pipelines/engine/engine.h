// A thread for each device, which loads the model and then computes whatever batch comes next.
#ifndef FATSEQ_PIPELINES_ENGINE_ENGINE_H
#define FATSEQ_PIPELINES_ENGINE_ENGINE_H

#include "kernels/devices.h"
#include "pipelines/engine/batch.h"

struct device_options {
    const char *device;
    int threads;          // 0 for all cores
    int32_t batch_tokens; // 0 to choose by device
};

struct crew;

// Returns while the workers are still loading. The model and the recipe must outlive the crew.
enum status crew_start(const struct model *model, const struct recipe *recipe, const struct device_list *devices,
                       const struct device_options *options, const struct observer *observer, struct crew **started,
                       struct error *error);

struct crew_description {
    char devices[1024];
    enum precision precision;
};

// Waits until all have loaded the model.
enum status crew_await(struct crew *crew, struct crew_description *description, struct error *error);

// Whether enough batches are out to keep every worker busy. No record may be added until one has come back.
bool crew_is_full(const struct crew *crew);

// Whether no batch is out. One may still be being filled.
bool crew_is_idle(const struct crew *crew);

// Puts a record in a batch, which goes out once it is full. See struct batch_item for `picks`, which may be NULL. It
// frees both, even if it fails.
enum status crew_add(struct crew *crew, struct record *record, int32_t *picks, int32_t pick_count, struct error *error);

// Sends out the batch that is not full yet. Only while the crew is not full, or when no record will follow.
void crew_flush(struct crew *crew);

// The floating-point operations done so far. It moves with every layer, so also within a long sequence.
double crew_work(const struct crew *crew);

// Gives a batch back, computed or with its failure, or NULL if none is ready within `seconds`.
struct batch *crew_collect(struct crew *crew, double seconds);

// Makes all batches come back soon, unfinished.
void crew_cancel(struct crew *crew);

// Only while it is idle. Shares are averaged over the workers, and memory is the most that any holds.
struct backend_usage crew_usage(struct crew *crew);

// Outcomes point into the crew, so batches must be stored first.
void crew_close(struct crew *crew);

#endif
