// From a config to workers that are ready to compute it.
#ifndef FATSEQ_PIPELINES_SETUP_LOADED_MODEL_H
#define FATSEQ_PIPELINES_SETUP_LOADED_MODEL_H

#include "pipelines/engine/engine.h"

// Starts zeroed, apart from the first three.
struct loaded_model {
    struct run_config config;
    struct device_options options;
    const struct observer *observer;

    struct device_list devices;
    struct model *model;
    struct digest digest;
    struct engine *engine;
    struct engine_description description;
};

// Settles the precision too. It says nothing, so that a run can still be refused in one line.
enum status loaded_model_choose_devices(struct loaded_model *loaded, struct error *error);

// Says what is unusual about the devices and the arithmetic. `asked` is the precision before devices were chosen.
void loaded_model_announce(const struct loaded_model *loaded, enum precision asked);

// Downloads the weights if need be, verifies them and loads them on each device.
enum status loaded_model_start(struct loaded_model *loaded, struct error *error);

void loaded_model_close(struct loaded_model *loaded);

#endif
