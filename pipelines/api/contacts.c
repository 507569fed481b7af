// fatseq_contacts.
#include "pipelines/api/model.h"
#include "pipelines/contacts/mapper.h"

struct contact_task {
    fatseq_result *result;
    bool as_band;
};

static enum status take_map(void *context, const struct record *protein, const struct contact_map *map,
                            struct error *error) {
    const struct contact_task *task = context;
    float *to = task->result->values;
    (void)protein, (void)error;
    for (int64_t i = 0; i < map->length; i++) {
        for (int64_t column = 0; column < (int64_t)task->result->width; column++) {
            const int64_t j = task->as_band ? i + column : column, low = i < j ? i : j, high = i < j ? j : i;
            *to++ = high < map->length && high - low <= map->reach ? *map_at(map, low, high) : NAN;
        }
    }
    return STATUS_OK;
}

static enum status map_protein(struct model_task *task, struct mapper *mapper, struct error *error) {
    struct contact_task *own = mapper->context;
    struct run_config config = task->model->loaded.config;
    const char *band = NULL;
    struct contact_map shape;
    TRY(options_read(task->options, (const struct option[]){{"band", &band}, {0}}, error));
    TRY(option_switch("band", band, &own->as_band, error));
    TRY(mapper_prepare(&config, error));
    TRY(model_task_clean(task, &task->model->loaded.config, error));
    TRY(mapper_plan(mapper, task->records.items[0], &shape, error));
    TRY(engine_change_outputs(task->model->loaded.engine, &config.outputs, error));
    TRY(result_create(own->as_band ? shape.reach + 1 : shape.length, task->result, error));
    TRY(model_task_add_item(task, 0, shape.length, error));
    TRY(result_add_rows(own->result = *task->result, shape.length, error));
    TRY(mapper_put(mapper, task->records.items[0], error));
    return mapper_drain(mapper, error);
}

static enum status contacts(struct model_task *task, struct error *error) {
    struct loaded_model *loaded = &task->model->loaded;
    struct mapper mapper = {loaded, loaded->config.outputs.context, take_map, .context = &(struct contact_task){0}};
    const enum status status = map_protein(task, &mapper, error);
    mapper_close(&mapper);
    return status;
}

fatseq_status fatseq_contacts(fatseq_call *call, fatseq_model *model, const char *protein, const char *const *options,
                              fatseq_result **result) {
    const struct sequence_list one = {&protein, (const char *const[]){"the protein"}, 1};
    return model_task_run(call, (struct model_task){model, one, .options = options, .result = result}, contacts);
}
