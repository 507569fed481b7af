// fatseq slurm status
#include <ctype.h>
#include <stdio.h>

#include "app/commands.h"
#include "app/console.h"
#include "io/text/json.h"
#include "pipelines/slurm/survey.h"

enum { LOG_LINES = 4, MOST_LOGS = 20 };

struct overview {
    struct folder folder;
    struct survey survey;
    bool queue_known, merged;
    json_t *rows; // NULL for a table
    struct text log;
    int done, queued, troubled;
};

// The queue has the last word, unless the job has said that it is done.
static struct phrase state_of(const struct overview *o, struct job_state own, bool done, const struct queued *queued) {
    if (done)
        return phrase_format("done");
    if (queued) {
        struct phrase state = phrase_format("%s", queued->state);
        for (char *at = state.text; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        return state;
    }
    if (!o->queue_known)
        return phrase_format("%s", *own.word ? own.word : "unknown");
    if (o->folder.cancelled && strcmp(own.word, "failed") != 0)
        return phrase_format("cancelled");
    return phrase_format("%s", !*own.word                     ? "not started"
                               : !strcmp(own.word, "running") ? "killed"
                               : !strcmp(own.word, "done")    ? "missing"
                                                              : own.word);
}

static enum status show(struct overview *o, const char *name, bool done, const struct queued *queued,
                        struct error *error) {
    const struct job_state own = state_read(folder_file(&o->folder, name, ".state"));
    const struct phrase state = state_of(o, own, done, queued);
    const bool running = !strcmp(state.text, "running"), troubled = !done && !queued && !running;
    const double fraction = done ? 1 : own.fraction > 0 && own.fraction <= 1 ? own.fraction : 0;
    const double left = running && own.seconds_left >= 0 && own.seconds_left < 1e9 ? own.seconds_left : -1;
    o->queued += !done && (queued || running);
    o->troubled += troubled;
    log_tail(folder_file(&o->folder, name, ".log"), LOG_LINES, &o->log);
    if (o->log.failed)
        return FAIL_NO_MEMORY(error);
    char *log = troubled && strcmp(state.text, "cancelled") != 0 && o->troubled <= MOST_LOGS ? o->log.data : NULL;
    if (o->rows) {
        json_t *row =
            json_pack("{ss ss sf so so}", "name", name, "state", state.text, "fraction", fraction, "seconds_left",
                      left < 0 ? json_null() : json_real(left), "log", json_text(log ? log : ""));
        return json_array_append_new(o->rows, row) ? FAIL_NO_MEMORY(error) : STATUS_OK;
    }
    printf("%-8s%-13s%3.0f%%  %s\n", name, state.text, 100 * fraction,
           left >= 0 ? phrase_format("%s left", as_duration(left).text).text
           : queued && !done && strcmp(queued->reason, "None") != 0 ? queued->reason
                                                                    : "");
    for (char *line; (line = strsep(&log, "\n")) && (*line || log);)
        printf("        | %s\n", make_printable(line));
    return STATUS_OK;
}

static enum status show_all(struct overview *o, bool as_json, struct error *error) {
    const struct folder *folder = &o->folder;
    o->merged = folder_is_merged(folder);
    const enum status surveyed = survey_take(folder, &o->survey, error);
    if (!o->survey.tasks || (as_json && !(o->rows = json_array())))
        return FAIL_NO_MEMORY(error);
    o->queue_known = surveyed == STATUS_OK;
    if (!o->queue_known && !o->merged)
        say("warning: %s; these are the jobs' own last words", error->text);
    if (!as_json)
        printf("%-8s%-13s%4s\n", "shard", "state", "done");
    if (folder->plans_in_job)
        TRY(show(o, "plan", folder_is_planned(folder), o->survey.plan, error));
    for (int shard = 0; shard < folder->shards; shard++) {
        const bool done = o->merged || folder_shard_is_done(folder, shard);
        o->done += done;
        TRY(show(o, phrase_format("%d", shard).text, done, o->survey.tasks[shard], error));
    }
    if (folder->merges)
        TRY(show(o, "merge", folder_is_merged(folder), o->survey.merge, error));

    const char *state = o->queued ? "under way" : o->troubled ? "unfinished" : "finished";
    if (as_json)
        return print_json(
            json_pack("{ss si si sO}", "state", state, "shards", folder->shards, "done", o->done, "jobs", o->rows),
            error);
    printf("%s: %d of %s done%s\n", state, o->done, as_things(folder->shards, "shard").text,
           o->troubled ? "; fatseq slurm resume submits what is missing" : "");
    return STATUS_OK;
}

enum status command_slurm_status(const struct arguments *arguments, struct error *error) {
    struct overview o = {0};
    enum status status = folder_open(arguments->operands[0], false, &o.folder, error);
    if (status == STATUS_OK)
        status = show_all(&o, arguments->values[FLAG_JSON], error);
    json_decref(o.rows);
    text_free(&o.log);
    survey_free(&o.survey);
    folder_close(&o.folder);
    return status;
}
