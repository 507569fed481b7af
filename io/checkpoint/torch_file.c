// A file from torch.save is a zip archive of uncompressed members: FOLDER/data.pkl, and FOLDER/data/KEY for each
// storage. Tensors are used where they lie in the mapped file, so libzip is only asked where that is.
#include <stdio.h>
#include <string.h>
#include <zip.h>

#include "base/system.h"
#include "io/checkpoint/pickle.h"
#include "io/checkpoint/tensor_file.h"

struct archive {
    const struct tensor_file *file;
    struct tensor_sink sink;
    zip_t *zip;
    zip_error_t failure;
    size_t position, last_read; // libzip's place in the file, and where it was when it last read
    char folder[PATH_MAX];
};

static zip_int64_t serve(void *context, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    struct archive *archive = context;
    const size_t size = archive->file->size, left = size - archive->position;
    zip_stat_t *about = data;
    zip_int64_t target;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
        length = length < left ? length : left;
        memcpy(data, archive->file->bytes + archive->position, length);
        archive->last_read = archive->position;
        archive->position += length;
        return (zip_int64_t)length;
    case ZIP_SOURCE_SEEK:
        target = zip_source_seek_compute_offset(archive->position, size, data, length, &archive->failure);
        archive->position = target < 0 ? archive->position : (size_t)target;
        return target < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)archive->position;
    case ZIP_SOURCE_STAT:
        about->size = size;
        about->valid |= ZIP_STAT_SIZE;
        return sizeof *about;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->failure, data, length);
    default:
        return 0;
    }
}

// libzip does not tell where a member's bytes are, but reading the first of them shows it.
static enum status find_member(struct archive *archive, const char *kind, const char *key, const char **bytes,
                               size_t *size, struct error *error) {
    char name[PATH_MAX], first;
    zip_stat_t about;
    TRY(path_format(name, error, "%s/%s%s", archive->folder, kind, key));
    if (zip_stat(archive->zip, name, 0, &about) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "it has no %.200s", name);
    if (about.comp_method != ZIP_CM_STORE || about.encryption_method != ZIP_EM_NONE)
        return FAIL(error, STATUS_BAD_INPUT, "%.200s is compressed, which torch.save never does", name);
    zip_file_t *member = zip_fopen_index(archive->zip, about.index, 0);
    const bool found = member && (!about.size || zip_fread(member, &first, 1) == 1);
    if (member)
        (void)zip_fclose(member); // only read
    if (!found || about.size > archive->file->size - archive->last_read)
        return FAIL(error, STATUS_BAD_INPUT, "%.200s is damaged or cut short", name);
    *bytes = archive->file->bytes + archive->last_read;
    *size = about.size;
    return STATUS_OK;
}

static enum status add_tensor(void *context, const struct pickled_tensor *from, struct error *error) {
    static const struct {
        const char *class, *type;
        size_t bytes;
    } types[] = {{"FloatStorage", "F32", 4}, {"HalfStorage", "F16", 2}, {"BFloat16Storage", "BF16", 2}};
    struct archive *archive = context;
    struct stored_tensor tensor = {
        .rank = from->rank, .shape = {from->shape[0], from->shape[1]}, .strided = from->strided};
    const char *type = from->storage_class;
    size_t element = 0, size; // other types are listed without their data
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (!strcmp(from->storage_class, types[i].class))
            type = types[i].type, element = from->strided ? 0 : types[i].bytes;
    }
    (void)snprintf(tensor.type, sizeof tensor.type, "%s", type); // a long name is cut
    TRY(find_member(archive, "data/", from->storage_key, &tensor.data, &size, error));
    if ((from->offset + from->count) * element > size)
        return FAIL(error, STATUS_BAD_INPUT, "%.200s is larger than its storage", from->name);
    tensor.data += from->offset * element;
    tensor.bytes = from->count * element;
    return archive->sink.add(archive->sink.context, from->name, &tensor) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status list_archive(struct archive *archive, struct error *error) {
    const char *first = zip_get_name(archive->zip, 0, 0), *bytes;
    size_t size;
    if (!first)
        return FAIL(error, STATUS_BAD_INPUT, "it is empty");
    TRY(path_format(archive->folder, error, "%.*s", (int)strcspn(first, "/"), first));
    if (find_member(archive, "byteorder", "", &bytes, &size, error) == STATUS_OK && size && *bytes != 'l')
        return FAIL(error, STATUS_BAD_INPUT, "it is big-endian");
    TRY(find_member(archive, "data.pkl", "", &bytes, &size, error));
    return pickle_list_tensors(bytes, size, add_tensor, archive, error);
}

enum status torch_file_list(const struct tensor_file *file, struct tensor_sink sink, struct error *error) {
    struct archive archive = {.file = file, .sink = sink};
    zip_error_t cause;
    zip_error_init(&archive.failure);
    zip_error_init(&cause);
    zip_source_t *source = zip_source_function_create(serve, &archive, &cause);
    archive.zip = source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    const enum status status =
        archive.zip ? list_archive(&archive, error)
        : memcmp(file->bytes, "PK", 2) != 0
            ? FAIL(error, STATUS_BAD_INPUT, "it is not a zip archive, as files from PyTorch 1.6 on are")
            : FAIL(error, STATUS_BAD_INPUT, "it is damaged or cut short");
    if (archive.zip)
        zip_discard(archive.zip);
    else
        zip_source_free(source);
    zip_error_fini(&cause);
    zip_error_fini(&archive.failure);
    return status == STATUS_OK ? status
                               : FAIL(error, status, "%s is not read: %s; download it again, or save it as safetensors",
                                      file->path, error->text);
}
