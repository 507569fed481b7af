// fatseq bench
#include <stdio.h>
#include <string.h>

#include "app/commands.h"
#include "app/console.h"
#include "base/text.h"
#include "kernels/devices.h"
#include "pipelines/diagnose/benchmark.h"

static int32_t number_or(const struct arguments *arguments, enum flag flag, int32_t otherwise) {
    return arguments->numbers[flag] ? (int32_t)arguments->numbers[flag] : otherwise;
}

// Each benchmark prints a table, or adds its rows to `rows` if that is not NULL.

static enum status bench_head_size(const struct arguments *arguments, struct backend_config config, int size,
                                   json_t *rows, struct error *error) {
    const bool on_cpu = config.device == DEVICE_CPU;
    const int32_t length = number_or(arguments, FLAG_LENGTH, on_cpu ? 2048 : 16384);
    const int32_t tokens = number_or(arguments, FLAG_BATCH_TOKENS, on_cpu ? 2048 : 32768);
    const int32_t sequences = tokens > length ? tokens / length : 1;
    const int32_t heads = (int32_t)arguments->numbers[FLAG_HEADS];
    config.layer = (struct layer_shape){heads * size, heads, size, .hidden = heads * size};
    if (!backend_supports_head_size(size) || config.layer.width % 16)
        return FAIL(error, STATUS_USAGE, "--head-size is 16, 24 (with an even --heads), 32, 48, 64 or 128");
    struct attention_timing t;
    TRY(benchmark_attention(config, length, sequences, &t, error));
    if (!rows) {
        printf("%s: %d x %d tokens, %d heads of %-3d %9.3f ms %7.4g TFLOP/s  error %.1e\n", t.device, sequences, length,
               heads, size, 1e3 * t.seconds, t.teraflops, t.relative_error);
        return STATUS_OK;
    }
    // clang-format off
    json_t *row = json_pack("{ss si si si si sf sf sf sf sf sI}",
        "device", t.device, "head_size", size, "heads", heads, "length", length, "sequences", sequences,
        "seconds", t.seconds, "teraflops", t.teraflops, "relative_error", t.relative_error, "cosine", t.cosine,
        "mean_squared_error", t.mean_squared_error, "peak_gpu_memory", (json_int_t)t.usage.peak_memory);
    // clang-format on
    return json_array_append_new(rows, row) ? FAIL(error, STATUS_FAILED, "the result is not finite") : STATUS_OK;
}

static enum status bench_attention(const struct arguments *arguments, struct backend_config config, json_t *rows,
                                   struct error *error) {
    if (arguments->numbers[FLAG_HEAD_SIZE])
        return bench_head_size(arguments, config, (int)arguments->numbers[FLAG_HEAD_SIZE], rows, error);
    for (int size = 16; size <= 128; size += 8) {
        if (backend_supports_head_size(size))
            TRY(bench_head_size(arguments, config, size, rows, error));
    }
    return STATUS_OK;
}

static enum status bench_model(const struct arguments *arguments, struct backend_config config,
                               const struct observer *observer, json_t *rows, struct error *error) {
    struct model_source source;
    struct model_description shape;
    struct model_timing t;
    const int32_t length = number_or(arguments, FLAG_LENGTH, 512);
    if (length < 3)
        return FAIL(error, STATUS_USAGE, "--length counts the two end tokens, so it is at least 3");
    TRY(source_find(arguments->values[FLAG_MODEL] ? arguments->values[FLAG_MODEL] : usual_model(), &source, error));
    TRY(source_describe(&source, observer, &shape, error));
    if (shape.family->positions == POSITIONS_LEARNED && length > shape.trained_tokens)
        return FAIL(error, STATUS_USAGE, "this model's positions end at --length %d", shape.trained_tokens);
    TRY(benchmark_model(config, &shape, length, (int32_t)arguments->numbers[FLAG_BATCH_TOKENS], &t, error));
    if (!rows)
        printf("%s, %s: random weights in the shape of %s, %d x %d tokens\n", t.device, PRECISION_NAMES[t.precision],
               make_printable(source.name), t.sequences, length);
    for (int i = 0; i < TIMED_STEPS; i++) {
        if (!rows)
            printf("%-10s%10.3f ms %7.4g TFLOP/s\n", t.steps[i].name, 1e3 * t.steps[i].seconds, t.steps[i].teraflops);
        else if (json_array_append_new(rows, json_pack("{ss ss ss si si sf sf sI}", "device", t.device, "precision",
                                                       PRECISION_NAMES[t.precision], "step", t.steps[i].name, "length",
                                                       length, "sequences", t.sequences, "seconds", t.steps[i].seconds,
                                                       "teraflops", t.steps[i].teraflops, "peak_gpu_memory",
                                                       (json_int_t)t.usage.peak_memory)))
            return FAIL_NO_MEMORY(error);
    }
    return STATUS_OK;
}

enum status command_bench(const struct arguments *arguments, struct error *error) {
    const bool attention = !strcmp(arguments->operands[0], "attention");
    if (!attention && strcmp(arguments->operands[0], "model") != 0)
        return FAIL(error, STATUS_USAGE, "usage: fatseq bench attention|model; see fatseq bench --help");
    const struct observer *observer;
    struct device_list list;
    TRY(console_observer(false, &observer, error));
    struct backend_config config = {.threads = (int)arguments->numbers[FLAG_THREADS],
                                    .kernels = arguments->values[FLAG_KERNELS],
                                    .softmax = arguments->values[FLAG_SOFTMAX],
                                    .interrupt = observer_interrupt(observer)};
    if (arguments->values[FLAG_PRECISION])
        TRY(precision_parse(arguments->values[FLAG_PRECISION], &config.precision, error));
    TRY(devices_choose(flags_devices(arguments).device, &list, error));
    if (*list.cpu_reason)
        say("running on the CPU: %s", list.cpu_reason);
    config.device = list.devices[0];

    json_t *rows = arguments->values[FLAG_JSON] ? json_array() : NULL;
    if (arguments->values[FLAG_JSON] && !rows)
        return FAIL_NO_MEMORY(error);
    const enum status status = attention ? bench_attention(arguments, config, rows, error)
                                         : bench_model(arguments, config, observer, rows, error);
    if (status == STATUS_OK && rows)
        return print_json(rows, error);
    json_decref(rows);
    return status;
}
