// Small files are replaced in one step, so any node can read them at any time.
#include "pipelines/slurm/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/file/draft.h"

#define LOCK "lock"
#define UNSUBMITTED "unsubmitted" // marks a folder that holds no job's work

const char *const JOB_NAMES[JOB_KINDS] = {"plan", "task", "merge"};

struct file_name folder_file(const struct folder *folder, const char *name, const char *suffix) {
    struct file_name file; // the name and the suffix are short
    (void)stpcpy(stpcpy(stpcpy(stpcpy(file.text, folder->path), "/"), name), suffix);
    return file;
}

struct file_name folder_shard_file(const struct folder *folder, int shard, const char *suffix) {
    return folder_file(folder, phrase_format("%d", shard).text, suffix);
}

enum status folder_locate(const char *database, struct folder *folder, struct error *error) {
    TRY(path_absolute(database, folder->database, error));
    return path_format(folder->path, error, "%s.shards", folder->database);
}

static void take_words(const json_t *list, struct words *words) {
    for (size_t i = 0; json_is_string(json_array_get(list, i)); i++)
        words_add(words, "%s", json_string_value(json_array_get(list, i)));
}

static bool take_description(json_t *all, struct folder *folder) {
    int merges, plans_in_job, cancelled;
    json_t *task_options, *side_options, *jobs;
    folder->format = 1;
    folder->least_minutes = 0;
    if (json_unpack(all, "{s?i s?i si si sb sb sb si so so so}", "format", &folder->format, "least_minutes",
                    &folder->least_minutes, "shards", &folder->shards, "throttle", &folder->throttle, "merges", &merges,
                    "plans_in_job", &plans_in_job, "cancelled", &cancelled, "merge_minutes", &folder->merge_minutes,
                    "task_options", &task_options, "side_options", &side_options, "jobs", &jobs) != 0)
        return false;
    if (!folder->least_minutes)
        folder->least_minutes = folder->merge_minutes;
    folder->merges = merges;
    folder->plans_in_job = plans_in_job;
    folder->cancelled = cancelled;
    take_words(task_options, &folder->task_options);
    take_words(side_options, &folder->side_options);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const char *kind, *id;
        struct job *job = ARRAY_ADD(&folder->jobs);
        if (!job || json_unpack(json_array_get(jobs, i), "[ss]", &kind, &id) != 0)
            return false;
        *job = (struct job){(enum job_kind)index_of(kind, JOB_NAMES, JOB_KINDS - 1), phrase_format("%s", id)};
    }
    return folder->shards > 0 && folder->shards < 1 << 24;
}

static enum status take_lock(struct folder *folder, struct error *error) {
    folder->lock = open(folder_file(folder, LOCK, "").text, O_RDWR | O_CREAT | O_CLOEXEC, 0666) + 1;
    if (!folder->lock)
        return FAIL(error, STATUS_FAILED, "cannot write in %s: %s", folder->path, strerror(errno));
    if (flock(folder->lock - 1, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return FAIL(error, STATUS_FAILED, "another fatseq is changing %s; try again in a moment", folder->path);
    return STATUS_OK;
}

static bool has_file(const struct folder *folder, const char *name) {
    return access(folder_file(folder, name, "").text, F_OK) == 0;
}

// Counts the files other than the lock and the mark; with `clear`, those that cannot be removed. Gives -1 on failure.
static int other_files(const struct folder *folder, bool clear) {
    static const char *const kept[] = {".", "..", LOCK, UNSUBMITTED};
    DIR *files = opendir(folder->path);
    if (!files)
        return -1;
    int count = 0;
    for (const struct dirent *file; (file = readdir(files));)
        count += index_of(file->d_name, kept, 4) == 4 && (!clear || unlinkat(dirfd(files), file->d_name, 0) != 0);
    (void)closedir(files); // only read
    return count;
}

enum status folder_check_unused(const struct folder *folder, struct error *error) {
    if (has_file(folder, "job.json"))
        return FAIL(error, STATUS_USAGE,
                    "%s was submitted before; see fatseq slurm status and resume, or delete %s to start over",
                    folder->database, folder->path);
    if (access(folder->path, F_OK) == 0 && !has_file(folder, UNSUBMITTED) && other_files(folder, false))
        return FAIL(error, STATUS_USAGE, "%s is in the way; delete it«or other file»", folder->path);
    return STATUS_OK;
}

enum status folder_create(struct folder *folder, struct error *error) {
    if (mkdir(folder->path, 0777) != 0 && errno != EEXIST)
        return FAIL(error, STATUS_FAILED, "cannot make %s: %s", folder->path, strerror(errno));
    TRY(take_lock(folder, error));
    TRY(folder_check_unused(folder, error));
    if (other_files(folder, true))
        return FAIL(error, STATUS_FAILED, "cannot clear what a killed submit left in %s; delete it", folder->path);
    folder->format = FOLDER_FORMAT;
    const int mark = open(folder_file(folder, UNSUBMITTED, "").text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (mark < 0 || close(mark) != 0)
        return FAIL(error, STATUS_FAILED, "cannot write in %s: %s", folder->path, strerror(errno));
    return STATUS_OK;
}

enum status folder_commit(const struct folder *folder, struct error *error) {
    TRY(folder_save(folder, error));
    if (unlink(folder_file(folder, UNSUBMITTED, "").text) != 0)
        return FAIL(error, STATUS_FAILED, "cannot write in %s: %s", folder->path, strerror(errno));
    return STATUS_OK;
}

enum status folder_open(const char *database, bool to_change, struct folder *folder, struct error *error) {
    TRY(folder_locate(database, folder, error));
    const struct file_name file = folder_file(folder, "job", ".json");
    if (access(file.text, F_OK) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "nothing has been submitted for %s: there is no %s", database, file.text);
    if (to_change)
        TRY(take_lock(folder, error));
    json_t *all = json_load_file(file.text, 0, NULL);
    const bool whole = take_description(all, folder);
    json_decref(all);
    return whole ? STATUS_OK
                 : FAIL(error, STATUS_BAD_INPUT, "%s is damaged; delete %s, and submit again", file.text, folder->path);
}

// NULL for a word that is not UTF-8.
static json_t *words_json(const struct words *words) {
    json_t *list = json_array();
    bool failed = words->failed;
    for (size_t i = 0; i < words->list.count; i++)
        failed |= json_array_append_new(list, json_string(words->list.items[i])) != 0;
    if (failed)
        json_decref(list);
    return failed ? NULL : list;
}

enum status folder_save(const struct folder *folder, struct error *error) {
    json_t *all = json_pack("{si si si si sb sb sb si so so s[]}", "format", folder->format, "least_minutes",
                            folder->least_minutes, "shards", folder->shards, "throttle", folder->throttle, "merges",
                            folder->merges, "plans_in_job", folder->plans_in_job, "cancelled", folder->cancelled,
                            "merge_minutes", folder->merge_minutes, "task_options", words_json(&folder->task_options),
                            "side_options", words_json(&folder->side_options), "jobs");
    bool failed = false;
    for (size_t i = 0; i < folder->jobs.count; i++) {
        const struct job *job = &folder->jobs.items[i];
        failed |= json_array_append_new(json_object_get(all, "jobs"),
                                        json_pack("[ss]", JOB_NAMES[job->kind], job->id.text)) != 0;
    }
    char *text = failed ? NULL : json_dumps(all, JSON_INDENT(2));
    const enum status status = text
                                   ? file_replace(folder_file(folder, "job", ".json").text, text, error)
                                   : FAIL(error, STATUS_FAILED, "cannot save the job; sbatch options have to be UTF-8");
    free(text);
    json_decref(all);
    return status;
}

void folder_close(struct folder *folder) {
    if (folder->lock)
        (void)close(folder->lock - 1); // never written
    words_free(&folder->task_options);
    words_free(&folder->side_options);
    free(folder->jobs.items);
}

// The scripts of 0.1 rely on its default.
const char *folder_context(const struct folder *folder) {
    return folder->format == 1 ? "full" : NULL;
}

struct job_state state_read(struct file_name file) {
    struct job_state state = {"", -1, -1};
    char line[128], *rest = line;
    if (!file_read_line(file.text, line, sizeof line))
        return state;
    (void)snprintf(state.word, sizeof state.word, "%.15s", strsep(&rest, " "));
    if (rest) {
        state.fraction = strtod(rest, &rest);
        state.seconds_left = strtod(rest, NULL);
    }
    return state;
}

enum status state_write(struct file_name file, struct job_state state, struct error *error) {
    return file_replace(file.text, phrase_format("%s %.4f %.0f\n", state.word, state.fraction, state.seconds_left).text,
                        error);
}

static bool says_done(struct file_name file) {
    return !strcmp(state_read(file).word, "done");
}

bool folder_has_job(const struct folder *folder, enum job_kind kind) {
    return kind == JOB_TASKS || (kind == JOB_PLAN ? folder->plans_in_job : folder->merges);
}

bool folder_is_planned(const struct folder *folder) {
    return says_done(folder_file(folder, "plan", ".state"));
}

bool folder_is_merged(const struct folder *folder) {
    return says_done(folder_file(folder, "merge", ".state"));
}

bool folder_shard_is_done(const struct folder *folder, int shard) {
    return says_done(folder_shard_file(folder, shard, ".state")) &&
           access(folder_shard_file(folder, shard, ".sqlite").text, F_OK) == 0;
}

void log_tail(struct file_name file, int lines, struct text *tail) {
    char block[4096];
    const int descriptor = open(file.text, O_RDONLY | O_CLOEXEC);
    const off_t size = descriptor < 0 ? 0 : lseek(descriptor, 0, SEEK_END),
                from = size > (off_t)sizeof block ? size - (off_t)sizeof block : 0;
    const ssize_t count = size > 0 ? pread(descriptor, block, sizeof block, from) : 0;
    if (descriptor >= 0)
        (void)close(descriptor); // only read
    ssize_t start = count - 1;
    while (start > 0 && (block[start - 1] != '\n' || --lines > 0))
        start--;
    tail->length = 0;
    text_add(tail, block + (count > 0 ? start : 0), count > 0 ? count - start : 0);
}
