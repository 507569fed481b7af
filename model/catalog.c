// The models that have short names, and where any model's files are.
#include "model/catalog.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "io/hub.h"

#define CONFIG "config.json"
#define WEIGHTS "model.safetensors"
#define ESM2_SHAPE(layers, width)                                                                                      \
    { &ESM2, layers, width, 20, 4 * (width), 1e-5F, 0.88F, 10000 }

const struct catalog_entry CATALOG[] = {
    {"esm2-8m", "facebook/esm2_t6_8M_UR50D", "MIT", "24c5fa474c48f3b754b86efe752d5f189d2bcd88190fa2270fc92b2ef3034189",
     31384292, 10, ESM2_SHAPE(6, 320)},
    {"esm2-35m", "facebook/esm2_t12_35M_UR50D", "MIT",
     "e35647818e0e064351d4531ed480d225a002567b4b2b93ad3a9246d753150fc0", 136008798, 11, ESM2_SHAPE(12, 480)},
    {"esm2-150m", "facebook/esm2_t30_150M_UR50D", "MIT",
     "c3f1da8aea53bddd32c246c86168c23b9fd72341fb9db9a94436f855f5053566", 595257706, 8, ESM2_SHAPE(30, 640)},
    {"esm2-650m", "facebook/esm2_t33_650M_UR50D", "MIT",
     "a08adabb949fa67ad3c14b509d04fd60368b35007b0095e3358f81200c4f4db0", 2609506392, 8, ESM2_SHAPE(33, 1280)},
};
const int CATALOG_SIZE = sizeof CATALOG / sizeof *CATALOG;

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
        return FAIL(error, STATUS_USAGE, "%s is a file; --model takes the folder with " CONFIG " and " WEIGHTS,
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
    for (const struct catalog_entry *entry = CATALOG; entry < CATALOG + CATALOG_SIZE; entry++) {
        const char *size = request + strcspn(request, "-_");
        if (is_misspelling(request, entry->name) && (!*size || !strncmp(size + 1, strchr(entry->name, '-') + 1, 1)))
            return FAIL(error, STATUS_USAGE, "there is no model \"%s\"; did you mean %s?", request, entry->name);
    }
    return FAIL(error, STATUS_USAGE, "there is no model \"%s\"; fatseq models lists them", request);
}

static const char *repo_of(const struct model_source *source) {
    return source->entry ? source->entry->repo : source->name;
}

bool source_has_weights(const struct model_source *source) {
    char path[PATH_MAX];
    return source->is_folder || hub_find(repo_of(source), WEIGHTS, path);
}

static enum status fetch_file(const struct model_source *source, const char *file, const struct observer *observer,
                              char path[PATH_MAX], struct error *error) {
    if (source->is_folder) {
        TRY(path_format(path, error, "%s/%s", source->name, file));
        if (access(path, F_OK) != 0)
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s has no %s; a model folder needs " CONFIG " and a single " WEIGHTS
                        " (PyTorch .bin files and shards are not read)",
                        source->name, file);
        return STATUS_OK;
    }
    const char *repo = repo_of(source);
    if (hub_find(repo, file, path))
        return STATUS_OK;
    if (!strcmp(file, WEIGHTS))
        observer->note("downloading %s%s", repo,
                       source->entry ? phrase_format(" (%s)", as_bytes((double)source->entry->bytes).text).text : "");
    enum status status = hub_download(repo, file, observer, error);
    if (status == STATUS_OK && !hub_find(repo, file, path))
        status = FAIL(error, STATUS_FAILED, "it went missing from the cache");
    if (status != STATUS_FAILED)
        return status;
    return FAIL(error, status,
                "cannot download %s of %s: %s; run the command again to resume, or put " CONFIG " and " WEIGHTS
                " in a folder and pass --model FOLDER%s",
                file, repo, error->text, source->entry == CATALOG ? "" : ", or try the smaller --model esm2-8m");
}

enum status source_describe(const struct model_source *source, const struct observer *observer,
                            struct model_description *description, struct error *error) {
    char config[PATH_MAX];
    if (source->entry) {
        *description = source->entry->description;
        return STATUS_OK;
    }
    TRY(fetch_file(source, CONFIG, observer, config, error));
    return description_read(config, description, error);
}

// The weights come first: fetching them may move the cache to a newer commit, whose config is the one that fits.
enum status source_fetch(const struct model_source *source, const struct observer *observer, char config[PATH_MAX],
                         char weights[PATH_MAX], struct error *error) {
    TRY(fetch_file(source, WEIGHTS, observer, weights, error));
    return fetch_file(source, CONFIG, observer, config, error);
}
