// Fuzzes the sequence reader. Whatever the bytes, headers are UTF-8 and letters are letters.
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "io/sequence/reader.h"
#include "tests/fuzz/memory_file.h"

static bool is_utf8(const char *text) {
    json_t *string = json_string(text);
    json_decref(string);
    return string != NULL;
}

static enum status count_letters(void *total, const struct sequence_record *record, const char *letters, size_t count,
                                 struct error *error) {
    (void)error;
    if (!is_utf8(record->id) || memchr(letters, '\n', count))
        abort();
    *(int64_t *)total += (int64_t)count;
    return STATUS_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct sequence_reader *reader;
    const struct sequence_record *record;
    struct error error;
    const struct sequence_source source = {memory_file(bytes, size), 20, size % 5 ? ALL_SIGNS : DNA_SIGNS,
                                           .columns = {size % 7 ? NULL : "1", size % 7 ? NULL : "2"}};
    if (sequence_reader_open(source, &reader, &error) != STATUS_OK)
        return 0;
    int64_t streamed = 0;
    if (size % 2)
        sequence_reader_stream(reader, (struct letter_sink){count_letters, &streamed, size % 4 == 1});
    for (; sequence_reader_next(reader, &record, &error) == STATUS_OK && record; streamed = 0) {
        if (size % 2 && streamed != record->length)
            abort();
        if (!is_utf8(record->id) || !is_utf8(record->description) || strchr(record->id, ' ') || record->kept > 20)
            abort();
        for (int64_t i = 0; i < record->kept; i++) {
            if (record->letters[i] != '*' && (record->letters[i] < 'A' || record->letters[i] > 'Z'))
                abort();
        }
    }
    sequence_reader_close(reader);
    return 0;
}
