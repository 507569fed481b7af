// Random access through faidx, or through a copy of the bare letters.
#include "io/sequence/genome.h"

#include <ctype.h>
#include <errno.h>
#include <htslib/faidx.h>
#include <htslib/hts_log.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "io/sequence/reader.h"

struct genome {
    const char *path;
    faidx_t *index;
    FILE *copy;
    json_t *contigs;      // in the copy: [offset, length] for each id, or null for one that repeats
    json_t *long_contigs; // in the index: the length of each that is too long for faidx_seq_len
};

// htslib before 1.17 tells a length only as an int. Each line of an index starts with a name, a tab and the length.
static json_t *read_long_contigs(const char *index) {
    FILE *file = fopen(index, "re");
    json_t *lengths = json_object();
    char *line = NULL;
    size_t capacity = 0;
    bool whole = file && lengths;
    while (whole && getline(&line, &capacity, file) > 0) {
        char *rest = line;
        const char *name = strsep(&rest, "\t");
        const json_int_t length = rest ? strtoll(rest, NULL, 10) : 0;
        whole = length <= INT32_MAX || json_object_set_new_nocheck(lengths, name, json_integer(length)) == 0;
    }
    whole = whole && feof(file);
    free(line);
    if (file)
        (void)fclose(file); // only read
    if (!whole)
        json_decref(lengths);
    return whole ? lengths : NULL;
}

static faidx_t *load_index(const char *path, json_t **long_contigs) {
    char name[PATH_MAX], index[PATH_MAX];
    struct stat file, listing;
    struct error unimportant;
    hts_set_log_level(HTS_LOG_OFF);
    const bool current = stat(path, &file) == 0 && // an absolute path is never taken for a URL
                         path_absolute(path, name, &unimportant) == STATUS_OK &&
                         path_format(index, &unimportant, "%s.fai", name) == STATUS_OK && stat(index, &listing) == 0 &&
                         listing.st_mtime >= file.st_mtime;
    *long_contigs = current ? read_long_contigs(index) : NULL;
    return *long_contigs ? fai_load3(name, NULL, NULL, 0) : NULL;
}

static enum status copy_failure(struct error *error) {
    return FAIL(error, STATUS_FAILED,
                "cannot keep a copy of the genome in %s: %s; set TMPDIR, or index it with samtools faidx",
                temporary_folder(), strerror(errno));
}

static enum status copy_letters(void *genome, const struct sequence_record *record, const char *letters, size_t count,
                                struct error *error) {
    (void)record;
    return fwrite(letters, 1, count, ((struct genome *)genome)->copy) == count ? STATUS_OK : copy_failure(error);
}

static enum status copy_contigs(struct genome *genome, struct sequence_reader *reader, struct error *error) {
    sequence_reader_stream(reader, (struct letter_sink){copy_letters, genome, .keeps_gaps = true});
    for (json_int_t offset = 0;;) {
        const struct sequence_record *record;
        TRY(sequence_reader_next(reader, &record, error));
        if (!record)
            return fflush(genome->copy) ? copy_failure(error) : STATUS_OK;
        json_t *place = json_object_get(genome->contigs, record->id)
                            ? json_null()
                            : json_pack("[II]", offset, (json_int_t)record->length);
        if (json_object_set_new(genome->contigs, record->id, place) != 0)
            return FAIL_NO_MEMORY(error);
        offset += record->length;
    }
}

static enum status make_copy(struct genome *genome, struct error *error) {
    char name[PATH_MAX];
    TRY(path_format(name, error, "%s/fatseq-XXXXXX", temporary_folder()));
    const int descriptor = mkstemp(name);
    if (descriptor < 0 || unlink(name) != 0 || !(genome->copy = fdopen(descriptor, "w+")))
        return copy_failure(error);
    struct sequence_reader *reader;
    genome->contigs = json_object();
    TRY(sequence_reader_open((struct sequence_source){.path = genome->path}, &reader, error));
    const enum status status = copy_contigs(genome, reader, error);
    sequence_reader_close(reader);
    return status;
}

enum status genome_open(const char *path, struct genome **opened, struct error *error) {
    struct genome *genome = calloc(1, sizeof *genome);
    if (!genome)
        return FAIL_NO_MEMORY(error);
    genome->path = path;
    genome->index = strcmp(path, "-") ? load_index(path, &genome->long_contigs) : NULL;
    const enum status status = genome->index ? STATUS_OK : make_copy(genome, error);
    if (status == STATUS_OK)
        *opened = genome;
    else
        genome_close(genome);
    return status;
}

static bool has_contig(const struct genome *genome, const char *contig) {
    return genome->index ? faidx_has_seq(genome->index, contig) : json_object_get(genome->contigs, contig) != NULL;
}

enum status genome_length(const struct genome *genome, const char *contig, int64_t *length, struct error *error) {
    const json_t *place = json_object_get(genome->contigs, contig);
    const struct phrase other =
        strncmp(contig, "chr", 3) ? phrase_format("chr%s", contig) : phrase_format("%s", contig + 3);
    if (!has_contig(genome, contig))
        return FAIL(error, STATUS_BAD_INPUT, "%s has no contig \"%.100s\"%s", input_name(genome->path), contig,
                    has_contig(genome, other.text) ? phrase_format("; did you mean %s?", other.text).text : "");
    if (json_is_null(place))
        return FAIL(error, STATUS_BAD_INPUT, "%s has several contigs named \"%.100s\"", input_name(genome->path),
                    contig);
    const json_t *known = genome->index ? json_object_get(genome->long_contigs, contig) : json_array_get(place, 1);
    *length = known ? json_integer_value(known) : faidx_seq_len(genome->index, contig);
    return STATUS_OK;
}

enum status genome_fetch(const struct genome *genome, const char *contig, int64_t start, size_t count,
                         struct text *letters, struct error *error) {
    letters->length = 0;
    if (!text_reserve(letters, count))
        return FAIL_NO_MEMORY(error);
    if (!genome->index) {
        const off_t offset =
            json_integer_value(json_array_get(json_object_get(genome->contigs, contig), 0)) + start - 1;
        letters->length = count;
        return pread(fileno(genome->copy), letters->data, count, offset) == (ssize_t)count ? STATUS_OK
                                                                                           : copy_failure(error);
    }
    hts_pos_t fetched = 0;
    char *raw = faidx_fetch_seq64(genome->index, contig, start - 1, start + (int64_t)count - 2, &fetched);
    for (; raw && fetched == (int64_t)count && letters->length < count && raw[letters->length] != '>';
         letters->length++)
        letters->data[letters->length] =
            raw[letters->length] == '.' ? '-' : (char)toupper((unsigned char)raw[letters->length]);
    free(raw);
    return letters->length == count
               ? STATUS_OK
               : FAIL(error, STATUS_BAD_INPUT, "%s is damaged, or does not match its index; run samtools faidx again",
                      genome->path);
}

void genome_close(struct genome *genome) {
    if (!genome)
        return;
    if (genome->index)
        fai_destroy(genome->index);
    if (genome->copy)
        (void)fclose(genome->copy); // it is being thrown away
    json_decref(genome->contigs);
    json_decref(genome->long_contigs);
    free(genome);
}
