// Times a batch, and tries again in fp32 what is not finite.
#include "pipelines/engine/worker.h"

#include "base/system.h"
#include "pipelines/engine/packer.h"

static void add_work(void *context, double work) {
    struct worker *worker = context;
    worker->work = worker->work + work; // only this thread writes it
}

// Only the time of all the sequences together is measured. Each gets its share by work.
static enum status forward(struct worker *worker, struct encoder *encoder, struct result *results, int count,
                           struct error *error) {
    const double started = system_seconds(), work_before = worker->work;
    const struct layer_progress progress = {add_work, worker, 0};
    const enum status status = packer_forward(encoder, results, count, &worker->token_limit, progress, error);
    const double seconds = system_seconds() - started;
    double work = 0;
    for (int i = 0; i < count; i++)
        work += results[i].work;
    for (struct result *result = results; result < results + count; result++) {
        result->device = encoder_backend(encoder)->name;
        result->seconds = seconds * (result->work / work);
        result->batch_seconds = seconds;
        result->batch_size = count;
    }
    worker->work = work_before + (encoder == worker->encoder ? work : 0); // what was done twice counts once
    return status;
}

static enum status retry_in_fp32(struct worker *worker, struct result *result, struct error *error) {
    struct backend_config config = worker->config;
    config.precision = PRECISION_FP32;
    if (!worker->fp32_encoder)
        TRY(encoder_open(worker->model, config, worker->depth, &worker->fp32_encoder, error));
    result->note = "computed in fp32, because fp16 overflowed";
    TRY(forward(worker, worker->fp32_encoder, result, 1, error));
    return result->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static enum status ensure_finite(struct worker *worker, struct result *result, struct error *error) {
    if (result->failed || result_is_finite(result))
        return STATUS_OK;
    if (encoder_backend(worker->encoder)->precision != PRECISION_FP32) {
        const enum status status = retry_in_fp32(worker, result, error);
        if (status == STATUS_NO_MEMORY) {
            result_fail(result, "the result is not finite, and there is no memory to try again in fp32");
            return STATUS_OK;
        }
        if (status != STATUS_OK || result_is_finite(result))
            return status;
    }
    result_fail(result, "the result is not finite, even in fp32; the weights may be damaged");
    return STATUS_OK;
}

enum status worker_compute(struct worker *worker, struct batch *batch, struct error *error) {
    if (!batch_allocate_results(batch)) {
        for (size_t i = 0; i < batch->results.count; i++)
            result_fail(&batch->results.items[i], "its results do not fit in memory; ask for fewer layers");
        return STATUS_OK;
    }
    TRY(forward(worker, worker->encoder, batch->results.items, (int)batch->results.count, error));
    for (size_t i = 0; i < batch->results.count; i++)
        TRY(ensure_finite(worker, &batch->results.items[i], error));
    return STATUS_OK;
}
