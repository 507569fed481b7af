// Uses htslib for compression alone: its own FASTA readers are not safe for proteins.
#include "io/text_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <htslib/bgzf.h>
#include <htslib/hfile.h>
#include <htslib/hts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum encoding { UNDECIDED, BYTES, UTF16_LITTLE, UTF16_BIG };

struct text_stream {
    BGZF *file; // NULL after the end
    double offset;
    enum encoding encoding;
    uint32_t high_surrogate;
    struct text decoded;
    unsigned char block[1 << 14];
};

static const char DAMAGED[] = "the compressed data is truncated or damaged; fetch or compress the file again";

static enum status refuse_other_compression(hFILE *file, struct error *error) {
    static const struct {
        const char *magic, *name, *command;
    } others[] = {
        {"\xfd"
         "7zXZ",
         "xz", "xz -dc"},
        {"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"},
        {"\x50\x2a\x4d\x18", "zstd", "zstd -dc"},
        {"BZh", "bzip2", "bzip2 -dc"},
        {"PK\x03\x04", "zip", "unzip -p"},
    };
    char start[8] = "";
    if (hpeek(file, start, sizeof start) < 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s", strerror(errno));
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (!memcmp(start, others[i].magic, strlen(others[i].magic)))
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s compression is not read directly; pipe it in: %s FILE | fatseq embed - -o OUT.sqlite",
                        others[i].name, others[i].command);
    }
    return STATUS_OK;
}

// Takes over `file`, whatever happens.
static enum status open_decoder(hFILE *file, BGZF **decoder, struct error *error) {
    htsFormat format = {0};
    enum status status = refuse_other_compression(file, error);
    if (status == STATUS_OK && (hts_detect_format(file, &format) < 0 || !(*decoder = bgzf_hopen(file, "r"))))
        status = FAIL(error, STATUS_BAD_INPUT, DAMAGED);
    if (status != STATUS_OK) {
        hclose_abruptly(file);
        return status;
    }
    const bool compressed = format.compression == gzip || format.compression == bgzf;
    return compressed && !bgzf_compression(*decoder) ? FAIL(error, STATUS_BAD_INPUT, DAMAGED) : STATUS_OK;
}

enum status text_stream_open(const char *path, struct text_stream **opened, struct error *error) {
    hts_set_log_level(HTS_LOG_OFF);
    const int descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO); // never a URL
    if (descriptor < 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s", strerror(errno));
    struct text_stream *stream = calloc(1, sizeof *stream);
    hFILE *file = stream ? hdopen(descriptor, "r") : NULL;
    if (!file)
        (void)close(descriptor); // nothing was read from it
    const enum status status = file ? open_decoder(file, &stream->file, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK)
        *opened = stream;
    else
        text_stream_close(stream);
    return status;
}

static enum encoding detect_encoding(const unsigned char *b, size_t length) {
    if (length >= 2 && ((b[0] == 0xff && b[1] == 0xfe) || (length >= 4 && b[0] && !b[1] && b[2] && !b[3])))
        return UTF16_LITTLE;
    if (length >= 2 && ((b[0] == 0xfe && b[1] == 0xff) || (length >= 4 && !b[0] && b[1] && !b[2] && b[3])))
        return UTF16_BIG;
    return BYTES;
}

// Only the last block can have an odd length.
static enum status decode_utf16(struct text_stream *stream, size_t length, struct error *error) {
    if (length % 2)
        return FAIL(error, STATUS_BAD_INPUT, "the UTF-16 text ends in the middle of a character");
    const int high = stream->encoding == UTF16_LITTLE;
    stream->decoded.length = 0;
    for (size_t i = 0; i < length; i += 2) {
        const uint32_t unit = stream->block[i + high] << 8 | stream->block[i + 1 - high],
                       first = stream->high_surrogate;
        const bool is_high = unit >> 10 == 0x36, is_low = unit >> 10 == 0x37;
        if (is_low != (first != 0))
            text_add_utf8(&stream->decoded, 0xfffd);
        if (is_low && first)
            text_add_utf8(&stream->decoded, 0x10000 + ((first & 0x3ff) << 10 | (unit & 0x3ff)));
        else if (!is_low && !is_high)
            text_add_utf8(&stream->decoded, unit);
        stream->high_surrogate = is_high ? unit : 0;
    }
    return stream->decoded.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

// bgzip that was cut between two blocks shows only by its missing end marker.
static enum status check_end(struct text_stream *stream, struct error *error) {
    const bool cut = bgzf_compression(stream->file) == bgzf && !stream->file->last_block_eof;
    const bool closed = bgzf_close(stream->file) == 0;
    stream->file = NULL;
    return closed && !cut ? STATUS_OK : FAIL(error, STATUS_BAD_INPUT, DAMAGED);
}

enum status text_stream_read(struct text_stream *stream, const unsigned char **bytes, size_t *length,
                             struct error *error) {
    *bytes = stream->block;
    *length = 0;
    if (!stream->file)
        return STATUS_OK;
    const ssize_t count = bgzf_read(stream->file, stream->block, sizeof stream->block);
    if (count < 0) {
        const int cause = herrno(stream->file->fp);
        return FAIL(error, STATUS_BAD_INPUT, "%s", cause ? strerror(cause) : DAMAGED);
    }
    stream->offset = (double)htell(stream->file->fp);
    if (count == 0)
        return check_end(stream, error);

    if (stream->encoding == UNDECIDED)
        stream->encoding = detect_encoding(stream->block, count);
    if (stream->encoding != BYTES) {
        TRY(decode_utf16(stream, count, error));
        *bytes = (const unsigned char *)stream->decoded.data;
    }
    *length = stream->encoding == BYTES ? (size_t)count : stream->decoded.length;
    return STATUS_OK;
}

double text_stream_offset(const struct text_stream *stream) {
    return stream->offset;
}

void text_stream_close(struct text_stream *stream) {
    if (!stream)
        return;
    if (stream->file) {
        stream->file->errcode = 0; // htslib frees nothing if it finds an earlier error
        hclearerr(stream->file->fp);
        (void)bgzf_close(stream->file); // reading was given up, so what remains does not matter
    }
    text_free(&stream->decoded);
    free(stream);
}
