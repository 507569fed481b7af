// Applies the input rules of docs/input.md to each record.
#include "pipelines/intake.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/queue.h"
#include "base/system.h"
#include "base/text.h"
#include "io/sequence_reader.h"

// An input's first chunk is the sample that its alphabet and size are judged by, so it is larger.
enum { CHUNK_BYTES = 1 << 18, FIRST_CHUNK_BYTES = 1 << 20, QUEUED_CHUNKS = 4 };

struct intake {
    struct input_options options;
    const struct tokenizer *tokenizer;
    struct queue *chunks;
    struct chunk *spare; // for reporting a lack of memory
    atomic_int users;    // the last one frees it
    double total_bytes, bytes_before;
};

void chunk_free(struct chunk *chunk) {
    while (chunk && chunk->records) {
        struct record *next = chunk->records->next;
        free(chunk->records);
        chunk->records = next;
    }
    free(chunk);
}

// Records

static struct phrase stray_cause(const struct sequence_record *raw) {
    const unsigned char byte = raw->stray.byte;
    const struct phrase what =
        byte > ' ' && byte < 127 ? phrase_format("'%c'", byte) : phrase_format("byte 0x%02x", byte);
    return phrase_format("%s at residue %" PRId64 " (line %" PRId64 ") is not an amino acid", what.text,
                         raw->stray.residue, raw->stray.line);
}

// Cleans the letters in place. Returns whether the record can be embedded, and says why not, or what changed.
static bool judge(const struct intake *intake, const struct sequence_record *raw, char *letters, struct record *record,
                  struct phrase *note) {
    const struct cleaning cleaning = tokenizer_clean(intake->tokenizer, letters, raw->kept);
    if (raw->stray.line) {
        *note = stray_cause(raw);
    } else if (raw->length == 0) {
        *note = phrase_format("the sequence is empty");
    } else if (raw->length > raw->kept) {
        *note = phrase_format("%s residues is more than --max-length %" PRId64, as_count(raw->length).text,
                              intake->options.max_length);
    } else if (10 * cleaning.unknown > 9 * raw->length) {
        *note = phrase_format("%s of its %s residues are unknown", as_count(cleaning.unknown).text,
                              as_count(raw->length).text);
    } else {
        record->replaced = cleaning.replaced;
        if (cleaning.replaced)
            *note = phrase_format("%s read as %c, first '%c' at residue %" PRId64,
                                  as_things(cleaning.replaced, "letter").text, intake->tokenizer->unknown,
                                  cleaning.first_replaced, cleaning.first_position);
        else if (raw->joined)
            *note = phrase_format("its header began in the middle of a line");
        return true;
    }
    return false;
}

static struct record *make_record(const struct intake *intake, const struct sequence_record *raw, size_t *bytes) {
    const size_t size =
        sizeof(struct record) + sizeof(struct phrase) + strlen(raw->id) + strlen(raw->description) + 2 + raw->kept;
    struct record *record = malloc(size);
    if (!record)
        return NULL;
    *bytes += size;
    *record = (struct record){.line = raw->line,
                              .length = raw->length,
                              .fingerprint = raw->fingerprint,
                              .gaps = raw->gaps,
                              .final_stops = raw->final_stops,
                              .joined = raw->joined};
    struct phrase *note = (struct phrase *)(record + 1);
    char *id = (char *)(note + 1), *description = stpcpy(id, raw->id) + 1;
    char *letters = memcpy(stpcpy(description, raw->description) + 1, raw->letters, raw->kept);
    record->id = id;
    record->description = description;
    note->text[0] = 0;
    if (judge(intake, raw, letters, record, note)) {
        XXH128_canonical_t hash;
        XXH128_canonicalFromHash(&hash, XXH3_128bits(letters, raw->length));
        memcpy(record->hash, hash.digest, sizeof record->hash);
        record->letters = letters;
    }
    record->note = note->text[0] ? note->text : NULL;
    return record;
}

// Chunks

static enum status fill_chunk(const struct intake *intake, struct sequence_reader *reader, struct chunk *chunk,
                              struct letter_census *census) {
    struct record **tail = &chunk->records;
    const double started = system_seconds();
    for (size_t bytes = 0; bytes < (chunk->first ? FIRST_CHUNK_BYTES : CHUNK_BYTES); tail = &(*tail)->next) {
        const struct sequence_record *raw;
        TRY(sequence_reader_next(reader, &raw, &chunk->failure));
        chunk->last = !raw;
        if (!raw)
            break;
        if (chunk->first && !raw->stray.line)
            census_add(census, raw->letters, raw->kept);
        *tail = make_record(intake, raw, &bytes);
        if (!*tail)
            return FAIL_NO_MEMORY(&chunk->failure);
        if (chunk->is_pipe && system_seconds() - started > 1)
            break; // a slow pipe's records should not wait for a full chunk
    }
    return STATUS_OK;
}

static void refuse_nucleotides(struct chunk *chunk) {
    for (struct record *next; chunk->records; chunk->records = next) {
        next = chunk->records->next;
        free(chunk->records);
    }
    chunk->last = false;
    error_format(
        &chunk->failure, STATUS_BAD_INPUT,
        "%s looks like DNA or RNA, and ESM-2 reads proteins; DNA needs a model such as Nucleotide Transformer, "
        "which fatseq does not run. Translate it first, or pass --alphabet protein if it is protein",
        input_name(chunk->path));
}

// The size of a regular file, or -1 for a pipe. Standard input always counts as one.
static double size_of(const char *path) {
    struct stat about;
    return strcmp(path, "-") != 0 && !stat(path, &about) && S_ISREG(about.st_mode) ? (double)about.st_size : -1;
}

static void report_no_memory(struct intake *intake) {
    intake->spare->final = true;
    (void)FAIL_NO_MEMORY(&intake->spare->failure);
    if (queue_push(intake->chunks, intake->spare))
        intake->spare = NULL;
}

// Returns whether to go on to the next input.
static bool read_input(struct intake *intake, int index) {
    const char *path = intake->options.paths[index];
    const double size = size_of(path);
    struct sequence_reader *reader = NULL;
    bool going = true, last = false;
    while (going && !last) {
        struct chunk *chunk = calloc(1, sizeof *chunk);
        if (!chunk) {
            report_no_memory(intake);
            going = false;
            break;
        }
        chunk->path = path;
        chunk->is_pipe = size < 0;
        chunk->first = !reader;
        struct letter_census census = {0};
        if (reader || sequence_reader_open(path, intake->options.max_length, &reader, &chunk->failure) == STATUS_OK) {
            (void)fill_chunk(intake, reader, chunk, &census); // the chunk carries the failure
            chunk->ignored_lines = chunk->first ? sequence_reader_ignored_lines(reader) : 0;
            chunk->fraction = intake->total_bytes > 0
                                  ? (intake->bytes_before + sequence_reader_offset(reader)) / intake->total_bytes
                                  : -1;
        }
        if (!intake->options.trust_alphabet && census_is_nucleotides(&census))
            refuse_nucleotides(chunk);
        last = chunk->last;
        going = chunk->failure.status == STATUS_OK;
        chunk->final = !going || (last && index == intake->options.count - 1);
        if (!queue_push(intake->chunks, chunk)) {
            chunk_free(chunk);
            going = false;
        }
    }
    sequence_reader_close(reader);
    intake->bytes_before += size;
    return going;
}

static void release_chunk(void *chunk) {
    chunk_free(chunk);
}

static void release(struct intake *intake) {
    if (atomic_fetch_sub(&intake->users, 1) > 1)
        return;
    queue_destroy(intake->chunks, release_chunk);
    free(intake->spare);
    free(intake);
}

static void *read_all(void *context) {
    struct intake *intake = context;
    for (int i = 0; i < intake->options.count && read_input(intake, i);)
        i++;
    release(intake);
    return NULL;
}

static enum status measure_inputs(const struct input_options *options, double *total, struct error *error) {
    bool any_pipe = false;
    for (int i = 0; i < options->count; i++) {
        const char *path = options->paths[i];
        struct stat about = {0};
        if (strcmp(path, "-") != 0 && (stat(path, &about) != 0 || access(path, R_OK) != 0))
            return FAIL(error, STATUS_BAD_INPUT, "%s: %s", path, strerror(errno));
        if (S_ISDIR(about.st_mode))
            return FAIL(error, STATUS_BAD_INPUT, "%s is a folder; name the files in it", path);
        any_pipe |= !S_ISREG(about.st_mode);
        *total += (double)about.st_size;
    }
    *total = any_pipe ? -1 : *total;
    return STATUS_OK;
}

enum status intake_start(const struct input_options *options, const struct tokenizer *tokenizer,
                         struct intake **started, struct error *error) {
    double total = 0;
    TRY(measure_inputs(options, &total, error));
    struct intake *intake = malloc(sizeof *intake);
    if (!intake)
        return FAIL_NO_MEMORY(error);
    *intake =
        (struct intake){*options, tokenizer, queue_create(QUEUED_CHUNKS), calloc(1, sizeof(struct chunk)), 2, total, 0};
    pthread_t thread;
    if (!intake->chunks || !intake->spare || pthread_create(&thread, NULL, read_all, intake) != 0) {
        intake->users = 1;
        release(intake);
        return FAIL_NO_MEMORY(error);
    }
    (void)pthread_detach(thread); // cannot fail for a new thread
    *started = intake;
    return STATUS_OK;
}

struct chunk *intake_next(struct intake *intake, double seconds) {
    return queue_pop(intake->chunks, seconds);
}

void intake_close(struct intake *intake) {
    if (!intake)
        return;
    queue_close(intake->chunks);
    release(intake);
}
