// Each shard is compared with the first that was named.
#include "pipelines/shard_set.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "pipelines/split.h"

struct candidate {
    const char *path;
    struct store *store;
    struct settings settings;
    struct manifest manifest;
    struct shard_choice shard;
};

static enum status examine(struct candidate *c, struct error *error) {
    bool complete;
    TRY(store_open(c->path, STORE_READ, &c->store, error));
    TRY(store_read_settings(c->store, &c->settings, error));
    TRY(store_read_manifest(c->store, &c->manifest, error));
    TRY(store_is_complete(c->store, &complete, error));
    const char *shard = settings_get(&c->settings, "shard");
    if (c->settings.count && (!shard || !shard_parse(shard, &c->shard)))
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a shard; merge takes the files that embed --shard wrote",
                    c->path);
    if (!complete || !*c->manifest.split.text)
        return FAIL(error, STATUS_BAD_INPUT, "%s is unfinished; run its task again to finish it", c->path);
    return STATUS_OK;
}

static enum status start_set(struct shard_set *set, struct candidate *first, struct error *error) {
    set->shards = calloc(first->shard.count, sizeof *set->shards);
    set->paths = calloc(first->shard.count, sizeof *set->paths);
    if (!set->shards || !set->paths)
        return FAIL_NO_MEMORY(error);
    set->count = first->shard.count;
    for (int i = 0; i < first->settings.count; i++) {
        if (strcmp(first->settings.entries[i].key, "shard") != 0)
            settings_add(&set->settings, first->settings.entries[i].key, "%s", first->settings.entries[i].value);
    }
    set->manifest = first->manifest;
    first->manifest.paths.items = NULL;
    first->manifest.paths.count = 0;
    return STATUS_OK;
}

static enum status admit(struct shard_set *set, struct candidate *c, const char *first, struct error *error) {
    struct stat about;
    TRY(examine(c, error));
    if (!set->count)
        TRY(start_set(set, c, error));
    const char *key = settings_difference(&c->settings, &set->settings, false),
               *own = key ? settings_get(&c->settings, key) : NULL;
    if (key)
        return FAIL(error, STATUS_BAD_INPUT, "%s does not match %s: its %s is %s, not %s", c->path, first, key,
                    own ? own : "unset", settings_get(&set->settings, key));
    if (c->shard.count != set->count)
        return FAIL(error, STATUS_BAD_INPUT, "%s does not match %s: it is one of %d shards, not of %d", c->path, first,
                    c->shard.count, set->count);
    if (strcmp(c->manifest.split.text, set->manifest.split.text) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "%s does not match %s: it was split from other input", c->path, first);
    if (set->paths[c->shard.index])
        return FAIL(error, STATUS_BAD_INPUT, "%s repeats %s: both are shard %d/%d", c->path, set->paths[c->shard.index],
                    c->shard.index, set->count);
    set->paths[c->shard.index] = c->path;
    set->shards[c->shard.index].store = c->store;
    set->bytes += stat(c->path, &about) == 0 ? (double)about.st_size : 0;
    c->store = NULL;
    return STATUS_OK;
}

static enum status refuse_missing(const struct shard_set *set, struct error *error) {
    struct phrase list = {""};
    int missing = 0;
    for (int i = 0; i < set->count; i++) {
        if (!set->paths[i] && missing++ < 8)
            list = phrase_format("%s%s%d", list.text, missing > 1 ? ", " : "", i);
    }
    return missing ? FAIL(error, STATUS_BAD_INPUT, "%s of %d missing: %s%s; name them all",
                          as_things(missing, "shard").text, set->count, list.text, missing > 8 ? ", ..." : "")
                   : STATUS_OK;
}

// Each shard takes two descriptors.
static enum status allow_open_files(int shards, struct error *error) {
    struct rlimit limit;
    const rlim_t needed = 2 * (rlim_t)shards + 32;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur >= needed)
        return STATUS_OK;
    limit.rlim_cur = needed;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0
               ? STATUS_OK
               : FAIL(error, STATUS_FAILED, "merging %d shards needs %d open files; raise ulimit -n", shards,
                      (int)needed);
}

enum status shard_set_open(char *const *paths, int count, struct shard_set *set, struct error *error) {
    TRY(allow_open_files(count, error));
    struct candidate *candidate = malloc(sizeof *candidate);
    enum status status = candidate ? STATUS_OK : FAIL_NO_MEMORY(error);
    for (int i = 0; status == STATUS_OK && i < count; i++) {
        *candidate = (struct candidate){.path = paths[i]};
        status = admit(set, candidate, paths[0], error);
        (void)store_close(candidate->store); // only read
        manifest_free(&candidate->manifest);
    }
    free(candidate);
    return status == STATUS_OK ? refuse_missing(set, error) : status;
}

void shard_set_close(struct shard_set *set) {
    for (int i = 0; i < set->count; i++)
        (void)store_close(set->shards[i].store); // only read
    free(set->shards);
    free(set->paths);
    manifest_free(&set->manifest);
}
