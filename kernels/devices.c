// Loads the CUDA module, and turns a --device request into a list.
#include "kernels/devices.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "kernels/cpu/cpu.h"

static const struct cuda_module *loaded_module;
static struct error load_failure;

static void load_module(void) {
    const void *module;
    const enum status status = module_load("fatseq-cuda.so", CUDA_MODULE_SYMBOL, &module, &load_failure);
    if (status == STATUS_USAGE)
        error_format(&load_failure, status, "%s; building it needs nvcc, and a card in sight or FATSEQ_CARDS=all",
                     load_failure.text);
    loaded_module = status == STATUS_OK ? module : NULL;
}

enum status devices_cuda_module(const struct cuda_module **module, struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (pthread_once(&once, load_module) != 0 || !loaded_module)
        return FAIL(error, STATUS_FAILED, "%s", load_failure.text);
    *module = loaded_module;
    return STATUS_OK;
}

// Leaves the list empty for "auto" and "cuda".
static enum status parse_request(const char *request, struct device_list *list, struct error *error) {
    *list = (struct device_list){0};
    if (!strcmp(request, "cpu"))
        list->devices[list->count++] = DEVICE_CPU;
    if (list->count || !strcmp(request, "auto") || !strcmp(request, "cuda"))
        return STATUS_OK;
    const char *at = strncmp(request, "cuda:", 5) ? "" : request + 5;
    while (isdigit((unsigned char)*at) && list->count < MOST_DEVICES) {
        char *end;
        const long number = strtol(at, &end, 10);
        if (number > 4096 || (*end && *end != ','))
            break;
        list->devices[list->count++] = (int)number;
        if (!*end)
            return STATUS_OK;
        at = end + 1;
    }
    return FAIL(error, STATUS_USAGE, "‹device› is auto, cpu, cuda or cuda:N,..., not \"%s\"", request);
}

enum status devices_check_request(const char *request, struct error *error) {
    struct device_list list;
    return parse_request(request, &list, error);
}

static enum status check_gpu(const struct cuda_module *module, int gpu, int visible, struct error *error) {
    struct gpu_description about;
    if (gpu >= visible)
        return FAIL(error, STATUS_FAILED, "there is no GPU %d; %d are visible, numbered from 0", gpu, visible);
    TRY(module->describe(gpu, &about, error));
    if (10 * about.major + about.minor < OLDEST_GPU)
        return FAIL(error, STATUS_FAILED, "%s has compute capability %d.%d, and fatseq needs 7.5 (Turing) or later",
                    about.name, about.major, about.minor);
    return STATUS_OK;
}

// Checks the GPUs in the list. An empty list gets all that are usable.
static enum status find_gpus(struct device_list *list, struct error *error) {
    const struct cuda_module *module;
    int visible = 0;
    TRY(devices_cuda_module(&module, error));
    TRY(module->count(&visible, error));
    for (int i = 0; i < list->count; i++)
        TRY(check_gpu(module, list->devices[i], visible, error));
    if (list->count)
        return STATUS_OK;
    error_format(error, STATUS_FAILED, "no GPU is visible");
    for (int gpu = 0; gpu < visible && list->count < MOST_DEVICES; gpu++) {
        if (check_gpu(module, gpu, visible, error) == STATUS_OK)
            list->devices[list->count++] = gpu;
    }
    return list->count ? STATUS_OK : STATUS_FAILED;
}

enum status devices_choose(const char *request, struct device_list *list, struct error *error) {
    TRY(parse_request(request, list, error));
    struct error cause;
    if (!strcmp(request, "cpu") || find_gpus(list, &cause) == STATUS_OK)
        return STATUS_OK;
    if (strcmp(request, "auto") != 0)
        return FAIL(error, STATUS_FAILED, "‹device› %s: %s«cpu»", request, cause.text);
    *list = (struct device_list){.count = 1, .devices = {DEVICE_CPU}};
    memcpy(list->cpu_reason, cause.text, sizeof list->cpu_reason);
    return STATUS_OK;
}

enum status devices_open(const struct backend_config *config, struct backend **opened, struct error *error) {
    if (config->device == DEVICE_CPU)
        return cpu_backend_open(config, opened, error);
    const struct cuda_module *module;
    TRY(devices_cuda_module(&module, error));
    return module->open(config, opened, error);
}

enum status devices_open_aligner(int gpu, struct aligner **opened, struct error *error) {
    const struct cuda_module *module;
    TRY(devices_cuda_module(&module, error));
    return module->open_aligner(gpu, opened, error);
}
