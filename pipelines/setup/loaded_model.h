// From a recipe to workers that are ready to compute it.
#ifndef FATSEQ_PIPELINES_SETUP_LOADED_MODEL_H
#define FATSEQ_PIPELINES_SETUP_LOADED_MODEL_H

#include "pipelines/engine/engine.h"

// Starts zeroed, apart from the first three.
struct launch {
    struct recipe recipe;
    struct device_options options;
    const struct observer *observer;

    struct device_list devices;
    struct model *model;
    struct digest digest;
    struct crew *crew;
    struct crew_description description;
};

// Settles the precision too. It says nothing, so that a run can still be refused in one line.
enum status launch_choose_devices(struct launch *launch, struct error *error);

// Says what is unusual about the devices and the arithmetic. `asked` is the precision before devices were chosen.
void launch_announce(const struct launch *launch, enum precision asked);

// Downloads the weights if need be, verifies them and loads them on each device.
enum status launch_start(struct launch *launch, struct error *error);

void launch_close(struct launch *launch);

#endif
