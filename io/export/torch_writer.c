// The file is a zip archive without compression. It has a pickle, which refers to a member for each tensor's values.
#include "io/export/torch_writer.h"

#include <zip.h>

#define ADD(pickle, opcodes) text_add(pickle, opcodes, sizeof(opcodes) - 1)

static void add_string(struct text *pickle, const char *string) {
    const uint32_t length = strlen(string);
    ADD(pickle, "X");
    text_add(pickle, &length, sizeof length);
    text_add(pickle, string, length);
}

static void add_integer(struct text *pickle, int64_t number) {
    ADD(pickle, "\x8a\x08");
    text_add(pickle, &number, sizeof number);
}

static void add_tuple(struct text *pickle, const int64_t *numbers, int count) {
    ADD(pickle, "(");
    for (int i = 0; i < count; i++)
        add_integer(pickle, numbers[i]);
    ADD(pickle, "t");
}

static int64_t floats_in(const struct torch_tensor *tensor) {
    return (tensor->rows ? tensor->rows : 1) * tensor->width;
}

// Its arguments are the storage, an offset in that, the shape, the strides, no gradient and no hooks.
static void add_tensor(struct text *pickle, const struct torch_tensor *tensor, size_t member) {
    const int is_vector = !tensor->rows;
    ADD(pickle, "ctorch._utils\n_rebuild_tensor_v2\n((");
    add_string(pickle, "storage");
    ADD(pickle, "ctorch\nFloatStorage\n");
    add_string(pickle, phrase_format("%zu", member).text);
    add_string(pickle, "cpu");
    add_integer(pickle, floats_in(tensor));
    ADD(pickle, "tQ");
    add_integer(pickle, 0);
    add_tuple(pickle, (int64_t[]){tensor->rows, tensor->width} + is_vector, 2 - is_vector);
    add_tuple(pickle, (int64_t[]){tensor->width, 1} + is_vector, 2 - is_vector);
    ADD(pickle, "\x89");
    ADD(pickle, "ccollections\nOrderedDict\n)RtR");
}

// '}' opens a dictionary, and 's' puts the last key and value into the one before them.
static void add_record(struct text *pickle, const struct torch_record *record) {
    const struct torch_tensor *all = record->tensors.items;
    ADD(pickle, "\x80\x02}");
    add_string(pickle, "label");
    add_string(pickle, record->label.data);
    for (size_t i = 0; i < record->tensors.count; i++) {
        if (!i || strcmp(all[i].group, all[i - 1].group) != 0) {
            ADD(pickle, "s");
            add_string(pickle, all[i].group);
            ADD(pickle, "}");
        }
        add_integer(pickle, all[i].layer);
        add_tensor(pickle, &all[i], i);
        ADD(pickle, "s");
    }
    ADD(pickle, "s.");
}

// The bytes have to last until the archive is closed.
static bool add_member(zip_t *archive, const char *name, const void *bytes, size_t size) {
    zip_source_t *source = zip_source_buffer(archive, bytes, size, false);
    const zip_int64_t index = source ? zip_file_add(archive, phrase_format("archive/%s", name).text, source, 0) : -1;
    if (index < 0)
        zip_source_free(source);
    return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

static bool write_members(zip_t *archive, const struct torch_record *record, const struct text *pickle) {
    bool added = add_member(archive, "data.pkl", pickle->data, pickle->length) &&
                 add_member(archive, "byteorder", "little", 6) && add_member(archive, "version", "3\n", 2);
    for (size_t i = 0; added && i < record->tensors.count; i++) {
        const struct torch_tensor *tensor = &record->tensors.items[i];
        added = add_member(archive, phrase_format("data/%zu", i).text, record->values.data + tensor->offset,
                           sizeof(float) * floats_in(tensor));
    }
    return added && zip_close(archive) == 0;
}

static enum status write_archive(const char *path, const struct torch_record *record, const struct text *pickle,
                                 struct error *error) {
    int code;
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_EXCL, &code);
    if (archive && write_members(archive, record, pickle))
        return STATUS_OK;
    zip_error_t cause;
    zip_error_init_with_code(&cause, archive ? ZIP_ER_OK : code);
    error_format(error, STATUS_FAILED, "cannot write %s: %s", path,
                 archive ? zip_strerror(archive) : zip_error_strerror(&cause));
    zip_error_fini(&cause);
    zip_discard(archive);
    return STATUS_FAILED;
}

enum status torch_write(const char *path, const struct torch_record *record, struct error *error) {
    struct text pickle = {0};
    if (record->label.failed || record->values.failed)
        return FAIL_NO_MEMORY(error);
    add_record(&pickle, record);
    const enum status status = pickle.failed ? FAIL_NO_MEMORY(error) : write_archive(path, record, &pickle, error);
    text_free(&pickle);
    return status;
}
