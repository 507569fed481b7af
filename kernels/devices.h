// Finds the devices that can run a model, and opens a back end on one.
#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/module.h"

enum { DEVICE_CPU = -1, MOST_DEVICES = 64, OLDEST_GPU = 75 }; // the last is ten times a compute capability

struct device_list {
    int count;
    int devices[MOST_DEVICES];                        // GPU numbers, or DEVICE_CPU alone
    char cpu_reason[sizeof((struct error *)0)->text]; // why "auto" fell back to the CPU, or empty
};

// Checks the form of a request: auto, cpu, cuda or cuda:N,... It touches no driver.
enum status devices_check_request(const char *request, struct error *error);

// Only "auto" falls back to the CPU. A GPU named twice is listed twice.
enum status devices_choose(const char *request, struct device_list *list, struct error *error);

// `config->device` is an entry of a device list.
enum status devices_open(const struct backend_config *config, struct backend **opened, struct error *error);

enum status devices_open_aligner(int gpu, struct aligner **opened, struct error *error);

// Loads the CUDA module on first use.
enum status devices_cuda_module(const struct cuda_module **module, struct error *error);
