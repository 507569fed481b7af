// Reads inputs as `embed` would, without weights or a database.
#pragma once

#include "pipelines/input/estimate.h"
#include "pipelines/input/record_stream.h"

struct check_report {
    struct run_config config;
    struct input_summary summary;
    struct estimate estimate;
    int threads;
};

// `threads` is 0 for all cores.
enum status check_inputs(const struct input_options *inputs, struct request request, int threads,
                         const struct observer *observer, struct check_report *report, struct error *error);
