// The format is an 8-byte length, a JSON header of that length, and the data.
#include "io/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_HEADER = 16 << 20 };

struct safetensors {
    char *path, *map;
    size_t size, data_start;
    json_t *header;
};

#define DAMAGED(file, error, format, ...)                                                                              \
    FAIL(error, STATUS_BAD_INPUT, "%s is damaged or not a safetensors file: " format "; download it again",            \
         (file)->path, __VA_ARGS__)

static enum status map_file(struct safetensors *file, struct error *error) {
    struct stat about;
    const int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s", file->path, strerror(errno));
    enum status status = STATUS_OK;
    if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode) || about.st_size < 10) {
        status = DAMAGED(file, error, "%s", "it is too short");
    } else {
        void *map = mmap(NULL, about.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
        if (map == MAP_FAILED) {
            status = FAIL(error, errno == ENOMEM ? STATUS_NO_MEMORY : STATUS_FAILED, "cannot map %s: %s%s", file->path,
                          strerror(errno), errno == ENOMEM ? "; choose a smaller model with --model" : "");
        } else {
            file->map = map;
            file->size = about.st_size;
        }
    }
    (void)close(descriptor); // only read
    return status;
}

static bool is_number_pair(const json_t *pair, json_int_t *first, json_int_t *second) {
    *first = json_integer_value(json_array_get(pair, 0));
    *second = json_integer_value(json_array_get(pair, 1));
    return json_array_size(pair) == 2 && json_is_integer(json_array_get(pair, 0)) &&
           json_is_integer(json_array_get(pair, 1));
}

static enum status read_header(struct safetensors *file, struct error *error) {
    static const char pointer[] = "version https://git-lfs";
    if (file->size >= sizeof pointer && !memcmp(file->map, pointer, sizeof pointer - 1))
        return FAIL(error, STATUS_BAD_INPUT, "%s is a Git LFS pointer, not the weights; run git lfs pull", file->path);
    uint64_t length;
    memcpy(&length, file->map, sizeof length);
    if (length > LONGEST_HEADER || length > file->size - sizeof length)
        return DAMAGED(file, error, "%s", "its header's length is impossible");
    json_error_t cause;
    file->data_start = sizeof length + length;
    file->header = json_loadb(file->map + sizeof length, length, JSON_REJECT_DUPLICATES, &cause);
    if (!json_is_object(file->header))
        return DAMAGED(file, error, "%s", "its header is not a JSON object");

    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry) {
        json_int_t begin, end;
        if (!strcmp(name, "__metadata__"))
            continue;
        if (!is_number_pair(json_object_get(entry, "data_offsets"), &begin, &end) || begin < 0 || end < begin)
            return DAMAGED(file, error, "%.200s has no valid offsets", name);
        if ((uint64_t)end > file->size - file->data_start)
            return DAMAGED(file, error, "it is cut short, within %.200s", name);
    }
    return STATUS_OK;
}

enum status safetensors_open(const char *path, struct safetensors **opened, struct error *error) {
    struct safetensors *file = calloc(1, sizeof *file);
    if (!file)
        return FAIL_NO_MEMORY(error);
    file->path = strdup(path);
    enum status status = file->path ? map_file(file, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK)
        status = read_header(file, error);
    if (status == STATUS_OK)
        *opened = file;
    else
        safetensors_close(file);
    return status;
}

bool safetensors_has(const struct safetensors *file, const char *name) {
    return json_object_get(file->header, name) != NULL;
}

const char *safetensors_find(const struct safetensors *file, const char *part) {
    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry) {
        if (strstr(name, part))
            return name;
    }
    return NULL;
}

enum status safetensors_get(const struct safetensors *file, const char *name, int64_t rows, int64_t columns,
                            struct tensor *tensor, struct error *error) {
    static const char *const dtypes[] = {[DTYPE_F32] = "F32", [DTYPE_F16] = "F16", [DTYPE_BF16] = "BF16"};
    const json_t *entry = json_object_get(file->header, name), *shape = json_object_get(entry, "shape");
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    if (!entry)
        return FAIL(error, STATUS_BAD_INPUT, "%s lacks the tensor %s, which config.json calls for", file->path, name);

    int type = 0;
    while (type <= DTYPE_BF16 && (!dtype || strcmp(dtype, dtypes[type]) != 0))
        type++;
    if (type > DTYPE_BF16)
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s has type %.20s; fatseq reads F32, F16 and BF16", file->path, name,
                    dtype ? dtype : "none");

    json_int_t first, second, begin, end;
    const bool is_matrix = is_number_pair(shape, &first, &second);
    if (rows ? !is_matrix || first != rows || second != columns : json_array_size(shape) != 1 || first != columns)
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s is not %" PRId64 " x %" PRId64 ", as config.json says it is",
                    file->path, name, rows ? rows : 1, columns);

    *tensor = (struct tensor){NULL, (enum dtype)type, rows ? rows : 1, columns};
    if (!is_number_pair(json_object_get(entry, "data_offsets"), &begin, &end) ||
        (size_t)(end - begin) != tensor_bytes(tensor))
        return DAMAGED(file, error, "%s has the wrong number of bytes", name);
    tensor->data = file->map + file->data_start + begin;
    return STATUS_OK;
}

void safetensors_prefetch(const struct safetensors *file) {
#ifdef MADV_POPULATE_READ
    // In pieces, since other threads cannot map memory while one is under way.
    const size_t piece = 8 << 20;
    size_t at = 0;
    while (at < file->size &&
           !madvise(file->map + at, file->size - at < piece ? file->size - at : piece, MADV_POPULATE_READ))
        at += piece;
    if (at)
        return;
#endif
    (void)madvise(file->map, file->size, MADV_WILLNEED); // only a hint
}

void safetensors_close(struct safetensors *file) {
    if (!file)
        return;
    if (file->map)
        (void)munmap(file->map, file->size); // cannot fail for a whole mapping
    json_decref(file->header);
    free(file->path);
    free(file);
}
