// fatseq info
#include <stdio.h>
#include <stdlib.h>

#include "app/commands.h"
#include "app/console.h"
#include "base/text.h"
#include "io/store/reading.h"
#include "io/text/json.h"

struct contents {
    struct settings settings;
    struct store_counts counts;
    json_t *sources, *runs;
    bool verified;
    int64_t unchecked;
};

static enum status read_contents(struct store *store, struct contents *contents, struct error *error) {
    TRY(store_read_settings(store, &contents->settings, error));
    if (contents->verified) {
        TRY(store_check_structure(store, error));
        TRY(store_check_results(store, &contents->counts, &contents->unchecked, error));
    }
    TRY(store_count(store, &contents->counts, error));
    TRY(store_list(store, LIST_SOURCES, 0, &contents->sources, error));
    return store_list(store, LIST_RUNS, 0, &contents->runs, error);
}

static json_t *contents_json(const struct contents *contents) {
    json_t *all = counts_json(&contents->counts);
    json_t *rest = json_pack("{so sO sO}", "settings", settings_json(&contents->settings), "sources", contents->sources,
                             "runs", contents->runs);
    if (json_object_update_new(all, rest) == 0 &&
        (!contents->verified || json_object_update_new(all, json_pack("{sb sI}", "verified", true, "without_checksum",
                                                                      (json_int_t)contents->unchecked)) == 0))
        return all;
    json_decref(all);
    return NULL;
}

static void print_line(const char *label, const char *text) {
    char line[PATH_MAX + 256];
    (void)snprintf(line, sizeof line, "%-16s%s", label, text); // a line that is too long is cut
    printf("%s\n", make_printable(line));
}

static const char *field(const json_t *row, const char *key, const char *otherwise) {
    const char *value = json_string_value(json_object_get(row, key));
    return value ? value : otherwise;
}

static enum status print_contents(const struct contents *contents, struct error *error) {
    const struct store_counts *c = &contents->counts;
    print_line("state", c->complete ? "complete" : "incomplete; run its embed command again to finish it");
    if (contents->verified)
        printf("%-16sno damage found%s\n", "verified",
               contents->unchecked ? phrase_format("; %s from release 0.1 had no checksum",
                                                   as_things(contents->unchecked, "vector").text)
                                         .text
                                   : "");
    for (int i = 0; i < contents->settings.count; i++)
        print_line(contents->settings.entries[i].key, contents->settings.entries[i].value);
    printf("%-16s%s = %s done + %s skipped + %s failed + %s pending\n", "records", as_count(c->records).text,
           as_count(c->done).text, as_count(c->skipped).text, as_count(c->failed).text, as_count(c->pending).text);
    printf("%-16s%s; the longest record has %s; %s past the trained length\n", "residues", as_count(c->residues).text,
           as_count(c->longest).text, as_things(c->beyond_trained_length, "record").text);
    printf("%-16s%s for %s\n", "model time", as_duration(c->seconds).text,
           as_things(c->sequences, "distinct sequence").text);

    struct text line = {0};
    for (size_t i = 0, sources = json_array_size(contents->sources); i < sources + json_array_size(contents->runs);
         i++) {
        const json_t *row =
            i < sources ? json_array_get(contents->sources, i) : json_array_get(contents->runs, i - sources);
        line.length = 0;
        if (i < sources)
            text_printf(&line, "%s%s", field(row, "path", ""),
                        field(row, "content_hash", NULL) ? "" : " (not read whole)");
        else
            text_printf(&line, "%s, %s, %s, %s: %s", field(row, "started", ""), field(row, "host", ""),
                        field(row, "device", ""), field(row, "precision", ""),
                        field(row, "outcome", "running or killed"));
        if (!line.failed)
            print_line(i < sources ? "source" : "run", line.data);
    }
    const bool failed = line.failed;
    text_free(&line);
    return failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

enum status command_info(const struct arguments *arguments, struct error *error) {
    struct store *store;
    TRY(store_open(arguments->operands[0], STORE_READ, console_listener(), &store, error));
    struct contents *contents = calloc(1, sizeof *contents);
    if (contents)
        contents->verified = arguments->values[FLAG_VERIFY];
    enum status status = contents ? read_contents(store, contents, error) : FAIL_NO_MEMORY(error);
    store_close(store);
    if (!contents)
        return status;
    if (status == STATUS_OK)
        status =
            arguments->values[FLAG_JSON] ? print_json(contents_json(contents), error) : print_contents(contents, error);
    json_decref(contents->sources);
    json_decref(contents->runs);
    free(contents);
    return status;
}
