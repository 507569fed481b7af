// Fuzzes the readers of BED files, mutation tables and pieces.
#include <stdlib.h>
#include <string.h>

#include "io/sequence/piece.h"
#include "io/table/bed.h"
#include "io/table/mutations.h"
#include "tests/fuzz/memory_file.h"

static enum status check_region(void *context, const struct region *region, struct error *error) {
    (void)context, (void)error;
    if (region->start < 1 || region->stop < region->start || strchr(region->contig, '\n'))
        abort();
    return STATUS_OK;
}

static enum status check_record(void *context, struct record *record, double offset, struct error *error) {
    (void)context, (void)offset, (void)error;
    free(record_copy(record));
    return STATUS_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *path = memory_file(bytes, size);
    struct mutation_list list = {0};
    struct manifest manifest = {0};
    struct error error;
    (void)bed_read(path, check_region, NULL, &error); // any outcome will do, here and below
    (void)mutations_read(path, &list, &error);
    (void)piece_read(path, "r", &manifest, check_record, NULL, &error);
    mutations_free(&list);
    manifest_free(&manifest);
    return 0;
}
