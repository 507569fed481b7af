// The format is an 8-byte length, a JSON header of that length, and the data.
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "io/checkpoint/tensor_file.h"

enum { LONGEST_HEADER = 16 << 20 };

#define DAMAGED(file, error, format, ...)                                                                              \
    FAIL(error, STATUS_BAD_INPUT, "%s is damaged or not a safetensors file: " format "; download it again",            \
         (file)->path, __VA_ARGS__)

// -1 for anything but a whole number.
static int64_t number_at(const json_t *list, size_t index) {
    const json_t *item = json_array_get(list, index);
    return json_is_integer(item) ? json_integer_value(item) : -1;
}

static enum status list_entries(const struct tensor_file *file, json_t *header, size_t data_start,
                                struct tensor_sink sink, struct error *error) {
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        const json_t *offsets = json_object_get(entry, "data_offsets"), *shape = json_object_get(entry, "shape");
        const char *type = json_string_value(json_object_get(entry, "dtype"));
        const int64_t begin = number_at(offsets, 0), end = number_at(offsets, 1);
        if (!strcmp(name, "__metadata__"))
            continue;
        if (json_array_size(offsets) != 2 || begin < 0 || end < begin)
            return DAMAGED(file, error, "%.200s has no valid offsets", name);
        if ((uint64_t)end > file->size - data_start)
            return DAMAGED(file, error, "it is cut short, within %.200s", name);
        struct stored_tensor tensor = {.rank = (int)json_array_size(shape),
                                       .shape = {number_at(shape, 0), number_at(shape, 1)},
                                       .data = file->bytes + data_start + begin,
                                       .bytes = end - begin};
        (void)snprintf(tensor.type, sizeof tensor.type, "%s", type ? type : "none"); // a long name is cut
        if (!sink.add(sink.context, name, &tensor))
            return FAIL_NO_MEMORY(error);
    }
    return STATUS_OK;
}

enum status safetensors_list(const struct tensor_file *file, struct tensor_sink sink, struct error *error) {
    uint64_t length;
    memcpy(&length, file->bytes, sizeof length);
    if (length > LONGEST_HEADER || length > file->size - sizeof length)
        return DAMAGED(file, error, "%s", "its header's length is impossible");
    json_t *header = json_loadb(file->bytes + sizeof length, length, JSON_REJECT_DUPLICATES, NULL);
    const enum status status = json_is_object(header) ? list_entries(file, header, sizeof length + length, sink, error)
                                                      : DAMAGED(file, error, "%s", "its header is not a JSON object");
    json_decref(header);
    return status;
}
