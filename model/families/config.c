// A key that is null counts as absent, as it does in transformers.
#include "model/families/config.h"

#include <string.h>

const char *config_string(const json_t *config, const char *key, const char *otherwise) {
    const char *value = json_string_value(json_object_get(config, key));
    return value ? value : otherwise;
}

const char *config_key(const json_t *config, const char *newer, const char *older) {
    return json_object_get(config, newer) || !json_object_get(config, older) ? newer : older;
}

enum status config_size(const json_t *config, const char *key, int32_t otherwise, int32_t highest, int32_t *size,
                        struct error *error) {
    const json_t *entry = json_object_get(config, key);
    const json_int_t value = entry && !json_is_null(entry) ? json_integer_value(entry) : otherwise;
    if (value < 1 || value > highest)
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a whole number from 1 to %d", key, highest);
    *size = (int32_t)value;
    return STATUS_OK;
}

enum status config_real(const json_t *config, const char *key, double otherwise, float *real, struct error *error) {
    const json_t *entry = json_object_get(config, key);
    const double value = entry ? json_number_value(entry) : otherwise;
    if (!(value >= 1e-30 && value <= 1e30))
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a positive number", key);
    *real = (float)value;
    return STATUS_OK;
}

bool config_is_set(const json_t *config, const char *key) {
    const json_t *value = json_object_get(config, key);
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

bool config_is_given(const json_t *config, const char *key) {
    return json_object_get(config, key) && !json_is_null(json_object_get(config, key));
}

enum presence config_presence(const json_t *config, const char *key, enum presence otherwise) {
    return !config_is_given(config, key) ? otherwise : config_is_set(config, key) ? PRESENT : ABSENT;
}

enum status config_require(const json_t *config, const char *key, int value, struct error *error) {
    return !config_is_given(config, key) || json_number_value(json_object_get(config, key)) == value
               ? STATUS_OK
               : UNSUPPORTED(error, "%s is not %d", key, value);
}

enum status config_rotary_base(const json_t *config, const json_t *holder, float *base, struct error *error) {
    const json_t *rope = json_object_get(config, "rope_parameters");
    const char *type = config_string(rope, config_key(rope, "rope_type", "type"), "default");
    if (strcmp(type, "default") != 0)
        return UNSUPPORTED(error, "the rotary positions are of type %.40s", type);
    TRY(config_require(rope, "partial_rotary_factor", 1, error));
    TRY(config_require(config, "partial_rotary_factor", 1, error));
    return config_real(holder, "rope_theta", 10000, base, error);
}
