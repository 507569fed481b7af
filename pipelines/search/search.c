// Queries are taken in groups that fit in memory, with one scan of the database for each. New sequences are first
// embedded into a temporary database, so that all queries come from one.
#include "pipelines/search/search.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/file/publish.h"
#include "kernels/cpu/cpu.h"
#include "pipelines/query/lookup.h"

#define GROUP_BYTES (128 << 20)

struct searcher {
    const struct search_options *options;
    const struct collection *targets;
    struct collection *own_queries; // NULL if they are the targets' own
    char folder[PATH_MAX], temporary[PATH_MAX];
    struct similarity similarity;
    size_t k;

    // The group of queries
    int count, room;
    struct entry *queries; // each owns its id
    float *vectors;
    struct neighbours *found;
    struct heap_item *best;
    struct hit hit;
};

static enum status report_hit(void *context, const struct entry *target, struct error *error) {
    struct searcher *s = context;
    s->hit.target = target;
    return s->options->report(s->options->context, &s->hit, error);
}

static void forget_group(struct searcher *s) {
    for (; s->count; s->count--)
        free((char *)s->queries[s->count - 1].id);
}

static enum status search_group(struct searcher *s, struct error *error) {
    TRY(similarity_scan(&s->similarity, s->vectors, s->count, s->k, s->found, error));
    for (int query = 0; query < s->count; query++) {
        const struct neighbours *found = &s->found[query];
        const double mean = found->sum / found->seen, variance = found->squares / found->seen - mean * mean;
        for (size_t i = 0; i < found->count; i++) {
            const struct heap_item best = found->best[i];
            s->hit = (struct hit){&s->queries[query], NULL, (int64_t)i + 1, best.key,
                                  variance > 1e-14 ? (best.key - mean) / sqrt(variance) : 0};
            TRY(store_find(s->targets->store, KEY_ORDINAL, phrase_format("%" PRId64, -best.value).text, 0, INT64_MAX,
                           report_hit, s, error));
        }
    }
    forget_group(s);
    return STATUS_OK;
}

static enum status add_query(void *context, const struct entry *entry, struct rows rows, struct error *error) {
    struct searcher *s = context;
    if (s->count == s->room)
        TRY(search_group(s, error));
    s->queries[s->count] = (struct entry){.ordinal = entry->ordinal,
                                          .id = strdup(entry->id),
                                          .start = entry->start,
                                          .stop = entry->stop,
                                          .beyond = entry->beyond};
    if (!s->queries[s->count].id)
        return FAIL_NO_MEMORY(error);
    memcpy(s->vectors + (size_t)s->count * rows.width, rows.values, sizeof(float) * rows.width);
    s->found[s->count] =
        (struct neighbours){s->best + s->count * s->k, .excluded = s->options->id ? entry->ordinal : 0};
    s->count++;
    return STATUS_OK;
}

// Queries

static enum status embed_queries(struct searcher *s, const struct observer *observer, struct error *error) {
    struct embed_options options = s->options->embed;
    struct embed_summary summary;
    TRY(path_format(s->folder, error, "%s/fatseq-XXXXXX", temporary_folder()));
    if (!mkdtemp(s->folder))
        return FAIL(error, STATUS_FAILED, "cannot make a folder in %s: %s; set TMPDIR", temporary_folder(),
                    strerror(errno));
    TRY(path_format(s->temporary, error, "%s/queries.sqlite", s->folder));
    options.database = s->temporary;
    options.like = s->targets->path;
    TRY(embed(&options, observer, &summary, error));
    if (summary.failed)
        return FAIL(error, STATUS_FAILED, "%s of the queries could not be embedded", as_count(summary.failed).text);
    return summary.skipped < summary.read ? STATUS_OK : FAIL(error, STATUS_BAD_INPUT, "every query was skipped");
}

static enum status open_queries(struct searcher *s, const struct observer *observer, struct error *error) {
    const struct vector_kind kind = s->targets->kind;
    const struct phrase layer = phrase_format("%d", kind.layer);
    const bool embedded = file_is_sqlite(s->options->queries);
    if (!embedded)
        TRY(embed_queries(s, observer, error));
    const struct collection_request request = {embedded ? s->options->queries : s->temporary, layer.text, kind.pooling,
                                               .needs_complete = true, .comparable_with = s->targets};
    struct store_counts counts;
    TRY(collection_open(&request, observer, &s->own_queries, error));
    return store_check_records(s->own_queries->store, &counts, error);
}

// Long records

static enum status tell_of_contexts(const struct searcher *s, const struct observer *observer, struct error *error) {
    const struct settings *ours = &s->targets->settings, *theirs = &s->own_queries->settings;
    const int64_t alike = context_agreement(ours, theirs);
    int64_t targets, queries;
    if (alike == INT64_MAX)
        return STATUS_OK;
    TRY(store_count_longer(s->targets->store, alike, &targets, error));
    TRY(store_count_longer(s->own_queries->store, alike, &queries, error));
    if (targets || queries)
        observer->note("the targets have --context %s and the queries --context %s. These differ past a length of %s, "
                       "which concerns %s of the targets and %s of the queries",
                       settings_get(ours, "context"), settings_get(theirs, "context"), as_count(alike).text,
                       as_count(targets).text, as_count(queries).text);
    return STATUS_OK;
}

static enum status warn_of_full_attention(const struct collection *c, const struct observer *observer,
                                          struct error *error) {
    const int64_t limit = context_stored_limit(&c->settings);
    int64_t spoilt = 0;
    if (setting_is(&c->settings, "context", CONTEXT_NAMES[CONTEXT_FULL]))
        TRY(store_count_longer(c->store, limit, &spoilt, error));
    if (!spoilt)
        return STATUS_OK;
    struct text command = {0};
    json_t *sources;
    enum status status = store_list(c->store, LIST_SOURCES, 0, &sources, error);
    const char *only =
        json_array_size(sources) == 1 ? json_string_value(json_object_get(json_array_get(sources, 0), "path")) : NULL;
    text_add_shell_word(&command, only && *only == '/' && !c->shape.dna ? only : "INPUT...");
    text_printf(&command, " -o NEW.sqlite --reuse ");
    text_add_shell_word(&command, c->path);
    json_decref(sources);
    if (status == STATUS_OK && command.failed)
        status = FAIL_NO_MEMORY(error);
    if (status == STATUS_OK)
        observer->notice("warning: %s has %s longer than %s with --context full, whose hits mean little. This computes "
                         "just those again: fatseq embed %s",
                         c->path, as_things(spoilt, "record").text, as_count(limit).text, command.data);
    text_free(&command);
    return status;
}

static enum status make_room(struct searcher *s, struct error *error) {
    const size_t width = s->targets->kind.width;
    s->k = s->options->k < s->similarity.targets ? s->options->k : s->similarity.targets;
    const size_t each =
        sizeof(float) * width + s->similarity.threads * (sizeof *s->found + s->k * sizeof *s->best) + 256;
    s->room = GROUP_BYTES / each + 1;
    s->queries = calloc(s->room, sizeof *s->queries);
    s->vectors = calloc(s->room * width, sizeof *s->vectors);
    s->found = calloc(s->room, sizeof *s->found);
    s->best = calloc(s->room * s->k, sizeof *s->best);
    return s->queries && s->vectors && s->found && s->best ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status perform(struct searcher *s, const struct observer *observer, struct error *error) {
    const char *id = s->options->id;
    struct lookup lookup = {.collection = s->targets, .take_rows = add_query, .context = s};
    if (id) { // a range of one sequence is searched for by its mean
        lookup.mean = lookup_check(&lookup, id, error) == STATUS_USAGE;
        TRY(lookup_check(&lookup, id, error));
    } else {
        TRY(open_queries(s, observer, error));
        TRY(tell_of_contexts(s, observer, error));
        if (!*s->temporary && !path_is_same_file(s->targets->path, s->own_queries->path))
            TRY(warn_of_full_attention(s->own_queries, observer, error));
        lookup.collection = s->own_queries;
    }
    TRY(warn_of_full_attention(s->targets, observer, error));
    TRY(similarity_prepare(&s->similarity, s->options->metric, error));
    TRY(make_room(s, error));
    TRY(id ? lookup_name(&lookup, id, error) : lookup_all(&lookup, error));
    return search_group(s, error);
}

enum status search(const struct collection *collection, const struct search_options *options,
                   const struct observer *observer, struct error *error) {
    const int threads = options->embed.devices.threads ? options->embed.devices.threads : cpu_default_threads();
    struct searcher s = {
        .options = options, .targets = collection, .similarity = {collection, observer, .threads = threads}};
    const enum status status = perform(&s, observer, error);
    forget_group(&s);
    collection_close(s.own_queries);
    similarity_release(&s.similarity);
    if (*s.temporary)
        folder_remove(s.folder);
    free(s.queries);
    free(s.vectors);
    free(s.found);
    free(s.best);
    return status;
}
