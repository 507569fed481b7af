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

struct engine;

// Returns while the workers are still loading. The model and the config must outlive the engine.
enum status engine_start(const struct model *model, const struct run_config *config, const struct device_list *devices,
                         const struct device_options *options, const struct observer *observer, struct engine **started,
                         struct error *error);

struct engine_description {
    char devices[1024];
    enum precision precision;
};

// Waits until all have loaded the model.
enum status engine_await(struct engine *engine, struct engine_description *description, struct error *error);

// Whether enough batches are out to keep every worker busy. No record may be added until one has come back.
bool engine_is_full(const struct engine *engine);

// Whether no batch is out. One may still be being filled.
bool engine_is_idle(const struct engine *engine);

// Puts a record in a batch, which goes out once it is full. See struct batch_item for `picks`, which may be NULL. It
// frees both, even if it fails.
enum status engine_add(struct engine *engine, struct record *record, int32_t *picks, int32_t pick_count,
                       struct error *error);

// Sends out the batch that is not full yet. Only while the engine is not full, or when no record will follow.
void engine_flush(struct engine *engine);

// The floating-point operations done so far. It moves with every layer, so also within a long sequence.
double engine_work(const struct engine *engine);

// Gives a batch back, computed or with its failure, or NULL if none is ready within `seconds`.
struct batch *engine_collect(struct engine *engine, double seconds);

// Makes all batches come back soon, unfinished.
void engine_cancel(struct engine *engine);

// Only while it is idle. Shares are averaged over the workers, and memory is the most that any holds.
struct backend_usage engine_usage(struct engine *engine);

// Outcomes point into the engine, so batches must be stored first.
void engine_close(struct engine *engine);

#endif
