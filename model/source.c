// Where a model's files are, and which of them to fetch.
#include "model/source.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "io/hub.h"

#define CONFIG "config.json"
#define VOCABULARY "vocab.txt"

// In the order of preference.
static const struct weights_form {
    const char *file;
    bool from_torch, is_index;
} FORMS[] = {{"model.safetensors", false, false},
             {"model.safetensors.index.json", false, true},
             {"pytorch_model.bin", true, false},
             {"pytorch_model.bin.index.json", true, true}};
enum { FORM_COUNT = sizeof FORMS / sizeof *FORMS };

// Names

static struct phrase digits_of(const char *name) {
    struct phrase digits = {""};
    for (size_t count = 0; *name && count < sizeof digits.text - 1; name++) {
        if (isdigit((unsigned char)*name))
            digits.text[count++] = *name;
    }
    return digits;
}

// A slip in the digits would be another model, so those have to agree. Other tools name a model as its repository does.
static const char *similar_name(const char *request) {
    for (const struct catalog_entry *entry = CATALOG; entry < CATALOG + CATALOG_SIZE; entry++) {
        if (!strcasecmp(request, entry->repo + strcspn(entry->repo, "/") + 1))
            return entry->name;
    }
    for (int by_prefix = 0; by_prefix < 2; by_prefix++) {
        for (const struct catalog_entry *entry = CATALOG; entry < CATALOG + CATALOG_SIZE; entry++) {
            const struct phrase typed = digits_of(request), meant = digits_of(entry->name);
            if (is_misspelling(request, entry->name) &&
                (by_prefix ? !strncmp(typed.text, meant.text, 2) : !strcmp(typed.text, meant.text)))
                return entry->name;
        }
    }
    return NULL;
}

// A short name wins over a folder, and a folder over a repository.
enum status source_find(const char *request, struct model_source *source, struct error *error) {
    *source = (struct model_source){0};
    struct stat about;
    const bool exists = stat(request, &about) == 0;
    for (const struct catalog_entry *entry = CATALOG; entry < CATALOG + CATALOG_SIZE; entry++) {
        if (!strcasecmp(request, entry->name) || (!exists && !strcmp(request, entry->repo))) {
            source->entry = entry;
            return path_format(source->name, error, "%s", entry->name);
        }
    }
    if (exists && !S_ISDIR(about.st_mode))
        return FAIL(error, STATUS_USAGE, "%s is a file; --model takes the folder with " CONFIG " and the weights",
                    request);
    if (exists) {
        source->is_folder = true;
        return realpath(request, source->name) ? STATUS_OK
                                               : FAIL(error, STATUS_BAD_INPUT, "%s: %s", request, strerror(errno));
    }
    if (hub_is_repo_name(request))
        return path_format(source->name, error, "%s", request);
    if (strchr(request, '/'))
        return FAIL(error, STATUS_BAD_INPUT, "there is no model folder %s; name another with --model", request);
    const char *similar = similar_name(request);
    return similar ? FAIL(error, STATUS_USAGE, "there is no model \"%s\"; did you mean %s?", request, similar)
                   : FAIL(error, STATUS_USAGE, "there is no model \"%s\"; fatseq models lists them", request);
}

// Files

static const char *repo_of(const struct model_source *source) {
    return source->entry ? source->entry->repo : source->name;
}

static bool is_at_hand(const struct model_source *source, const char *file, char path[PATH_MAX]) {
    struct error unimportant;
    return source->is_folder
               ? path_format(path, &unimportant, "%s/%s", source->name, file) == STATUS_OK && !access(path, F_OK)
               : hub_find(repo_of(source), file, path);
}

static const struct weights_form *form_at_hand(const struct model_source *source, char path[PATH_MAX]) {
    for (const struct weights_form *form = FORMS; form < FORMS + FORM_COUNT; form++) {
        if (is_at_hand(source, form->file, path))
            return form;
    }
    return NULL;
}

bool source_has_weights(const struct model_source *source) {
    char path[PATH_MAX];
    return form_at_hand(source, path) != NULL;
}

// `absent` may be NULL.
static enum status fetch(const struct model_source *source, const char *file, const struct observer *observer,
                         char path[PATH_MAX], bool *absent, struct error *error) {
    bool unwanted;
    if (is_at_hand(source, file, path))
        return STATUS_OK;
    if (source->is_folder)
        return FAIL(error, STATUS_BAD_INPUT, "%s has no %s; copy it from the model that this one was made from",
                    source->name, file);
    enum status status = hub_download(repo_of(source), file, observer, absent ? absent : &unwanted, error);
    if (status == STATUS_OK && !is_at_hand(source, file, path))
        status = FAIL(error, STATUS_FAILED, "it went missing from the cache");
    if (status != STATUS_FAILED)
        return status;
    const struct catalog_entry *smallest =
        catalog_smallest(source->entry ? source->entry->description.family->tokenizer->alphabet : &PROTEIN);
    return FAIL(error, status,
                "cannot download %s of %s: %s; run the command again to resume, or put the model's files in a folder "
                "and pass --model FOLDER%s",
                file, repo_of(source), error->text,
                source->entry == smallest ? "" : phrase_format(", or try the smaller --model %s", smallest->name).text);
}

enum status source_describe(const struct model_source *source, const struct observer *observer,
                            struct model_description *description, struct error *error) {
    char config[PATH_MAX];
    if (source->entry && !is_at_hand(source, CONFIG, config)) {
        *description = source->entry->description;
        return STATUS_OK;
    }
    TRY(fetch(source, CONFIG, observer, config, NULL, error));
    return description_read(config, description, error);
}

static enum status fetch_weights(const struct model_source *source, const struct observer *observer,
                                 const struct weights_form **form, char path[PATH_MAX], struct error *error) {
    struct model_description description;
    *form = form_at_hand(source, path);
    if (*form)
        return STATUS_OK;
    if (source->is_folder)
        return FAIL(error, STATUS_BAD_INPUT, "%s has no model.safetensors, no pytorch_model.bin and no index of shards",
                    source->name);
    TRY(source_describe(source, observer, &description, error));
    if (description.family->notice)
        observer->notice("%s", description.family->notice);
    observer->note("downloading %s%s", repo_of(source),
                   source->entry ? phrase_format(" (%s)", as_bytes(catalog_bytes(source->entry)).text).text : "");
    for (*form = FORMS;; ++*form) {
        bool absent = false;
        const enum status status = fetch(source, (*form)->file, observer, path, &absent, error);
        if (!absent || *form == FORMS + FORM_COUNT - 1)
            return status;
    }
}

// Takes the shards in the order of their names, each once.
static enum status add_shards(const struct model_source *source, const char *index_path, json_t *map, bool from_torch,
                              const struct observer *observer, struct checkpoint *checkpoint, struct error *error) {
    if (!json_object_size(map))
        return FAIL(error, STATUS_BAD_INPUT, "%s is not JSON with a weight_map; download it again", index_path);
    for (const char *last = "";;) {
        const char *next = NULL, *tensor;
        char path[PATH_MAX];
        json_t *value;
        json_object_foreach(map, tensor, value) {
            const char *shard = json_string_value(value);
            if (!shard || !isalnum((unsigned char)*shard) || strpbrk(shard, "/\\?#%"))
                return FAIL(error, STATUS_BAD_INPUT, "%s: the shard of %.200s is not a file beside it", index_path,
                            tensor);
            next = strcmp(shard, last) > 0 && (!next || strcmp(shard, next) < 0) ? shard : next;
        }
        if (!next)
            return STATUS_OK;
        TRY(fetch(source, next, observer, path, NULL, error));
        TRY(checkpoint_add_file(checkpoint, path, from_torch, error));
        last = next;
    }
}

static enum status open_weights(const struct model_source *source, const struct observer *observer,
                                struct checkpoint **checkpoint, struct error *error) {
    const struct weights_form *form;
    char path[PATH_MAX];
    TRY(fetch_weights(source, observer, &form, path, error));
    *checkpoint = checkpoint_create(path);
    if (!*checkpoint)
        return FAIL_NO_MEMORY(error);
    if (!form->is_index)
        return checkpoint_add_file(*checkpoint, path, form->from_torch, error);
    json_t *index = json_load_file(path, 0, NULL);
    const enum status status =
        add_shards(source, path, json_object_get(index, "weight_map"), form->from_torch, observer, *checkpoint, error);
    json_decref(index);
    return status;
}

// The weights come first: fetching them may move the cache to a newer commit, whose config is the one that fits.
enum status source_open(const struct model_source *source, const struct observer *observer,
                        struct model_description *description, struct vocabulary *vocabulary,
                        struct checkpoint **checkpoint, struct error *error) {
    char path[PATH_MAX];
    TRY(open_weights(source, observer, checkpoint, error));
    TRY(fetch(source, CONFIG, observer, path, NULL, error));
    TRY(description_read(path, description, error));

    const struct model_family *family = description->family;
    const bool is_usual = family == &ESMC || description->vocabulary == 33;
    if (is_usual && !(source->is_folder && is_at_hand(source, VOCABULARY, path))) {
        vocabulary_usual(family->tokenizer, vocabulary);
        return STATUS_OK;
    }
    TRY(fetch(source, VOCABULARY, observer, path, NULL, error));
    return vocabulary_read(path, family->tokenizer, description->vocabulary, vocabulary, error);
}
