// Times a batch, and tries again in fp32 what is not finite.
#include "pipelines/engine/worker.h"

#include "pipelines/engine/packer.h"

static void add_work(void *context, double work) {
    struct computer *computer = context;
    computer->work = computer->work + work; // only this thread writes it
}

// Only the time of all the items together is measured. Each gets its share by work.
static enum status forward(struct computer *computer, struct encoder *encoder, struct batch *batch, int first, int stop,
                           struct error *error) {
    const double started = system_seconds(), work_before = computer->work;
    const struct layer_progress progress = {add_work, computer, 0};
    const enum status status = packer_forward(encoder, batch, first, stop, &computer->token_limit, progress, error);
    const double seconds = system_seconds() - started;
    double work = 0;
    for (int i = first; i < stop; i++)
        work += batch->items[i].work;
    for (struct batch_item *item = batch->items + first; item < batch->items + stop; item++) {
        item->outcome.device = encoder_backend(encoder)->name;
        item->outcome.seconds = seconds * (item->work / work);
        item->outcome.batch_seconds = seconds;
        item->outcome.batch_size = stop - first;
    }
    computer->work = work_before + (encoder == computer->encoder ? work : 0); // what was done twice counts once
    return status;
}

static enum status retry_in_fp32(struct computer *computer, struct batch *batch, int item, struct error *error) {
    struct backend_config config = computer->config;
    config.precision = PRECISION_FP32;
    if (!computer->careful)
        TRY(encoder_open(computer->model, config, computer->depth, &computer->careful, error));
    batch->items[item].outcome.note = "computed in fp32, because fp16 overflowed";
    TRY(forward(computer, computer->careful, batch, item, item + 1, error));
    return batch->items[item].outcome.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static enum status ensure_finite(struct computer *computer, struct batch *batch, int item, struct error *error) {
    if (batch->items[item].outcome.failed || batch_is_finite(batch, item))
        return STATUS_OK;
    if (encoder_backend(computer->encoder)->precision != PRECISION_FP32) {
        const enum status status = retry_in_fp32(computer, batch, item, error);
        if (status == STATUS_NO_MEMORY) {
            batch_fail(batch, item, "the result is not finite, and there is no memory to try again in fp32");
            return STATUS_OK;
        }
        if (status != STATUS_OK || batch_is_finite(batch, item))
            return status;
    }
    batch_fail(batch, item, "the result is not finite, even in fp32; the weights may be damaged");
    return STATUS_OK;
}

enum status compute_batch(struct computer *computer, struct batch *batch, struct error *error) {
    if (!batch_allocate_results(batch)) {
        for (int i = 0; i < batch->count; i++)
            batch_fail(batch, i, "its results do not fit in memory; ask for fewer --layers");
        return STATUS_OK;
    }
    TRY(forward(computer, computer->encoder, batch, 0, batch->count, error));
    for (int i = 0; i < batch->count; i++)
        TRY(ensure_finite(computer, batch, i, error));
    return STATUS_OK;
}
