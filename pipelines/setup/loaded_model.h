// From a run's config to an engine that is ready to compute it.
#pragma once

#include "pipelines/engine/engine.h"
#include "pipelines/setup/run_config.h"

struct device_options {
    const char *device;
    int threads;          // 0 for all cores
    int32_t batch_tokens; // 0 to choose by device
};

// Starts zeroed, apart from the first four.
struct loaded_model {
    struct run_config config;
    struct device_options options;
    const struct observer *observer;
    struct interrupt interrupt; // for the workers, if they cannot ask the observer

    struct device_list devices;
    bool asked_for_fp8;
    struct model *model;
    struct digest digest;
    struct engine *engine;
    struct engine_description description;
};

// Settles the precision too. It says nothing, so that a run can still be refused in one line.
enum status loaded_model_choose_devices(struct loaded_model *loaded, struct error *error);

// The settings, as far as they are known by now.
void loaded_model_settings(const struct loaded_model *loaded, struct settings *settings);

// Says what is unusual about the devices and the arithmetic.
void loaded_model_announce(const struct loaded_model *loaded);

// Downloads the weights if need be, verifies them and loads them on each device, to compute `outputs`.
enum status loaded_model_start(struct loaded_model *loaded, const struct outputs *outputs, struct error *error);

void loaded_model_close(struct loaded_model *loaded);

// What stops an engine or a back end when the observer asks for that.
struct interrupt observer_interrupt(const struct observer *observer);

// The engine frees `owner`, which has to hold the letters until then.
struct sequence record_sequence(const struct record *record, void *owner);
