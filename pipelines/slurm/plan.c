// Each delivery of the split is sorted by shard, so only one piece is open at a time, however many there are.
#include "pipelines/slurm/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/sequence/piece.h"
#include "pipelines/input/estimate.h"
#include "pipelines/input/split.h"

// Far below what was measured, since shared file systems can be slow.
#define MERGED_RECORDS_A_MINUTE 3e5
#define MERGED_BYTES_A_MINUTE 1e9

struct planner {
    struct folder *folder;
    const struct observer *observer;
    struct reading reading;
    struct split split;
    struct input_summary summary;
    struct text text;
    bool has_heads;
    double started;
};

static enum status append(struct planner *p, int shard, bool last, struct error *error) {
    const enum status status = piece_append(folder_shard_file(p->folder, shard, ".fa.gz").text, &p->text, last, error);
    p->text.length = 0;
    return status;
}

static enum status write_heads(struct planner *p, struct error *error) {
    p->has_heads = true;
    for (int shard = 0; shard < p->split.shards; shard++) {
        const struct file_name piece = folder_shard_file(p->folder, shard, ".fa.gz");
        if (unlink(piece.text) != 0 && errno != ENOENT)
            return FAIL(error, STATUS_FAILED, "cannot replace %s: %s", piece.text, strerror(errno));
        piece_add_head(&p->text, reading_rules(&p->reading).text, &p->split.manifest);
        TRY(append(p, shard, false, error));
    }
    return STATUS_OK;
}

static int by_shard(const void *a, const void *b) {
    const struct assignment *x = a, *y = b;
    return x->shard != y->shard ? x->shard - y->shard
                                : (x->record->ordinal > y->record->ordinal) - (x->record->ordinal < y->record->ordinal);
}

static enum status write_records(void *context, struct assignment *assignments, size_t count, struct error *error) {
    struct planner *p = context;
    if (p->observer->stop_requested())
        return FAIL(error, STATUS_STOPPED, "stopped");
    if (!p->has_heads)
        TRY(write_heads(p, error));
    for (size_t i = 0; i < count; i++)
        summary_announce(&p->summary, assignments[i].record, p->observer);
    qsort(assignments, count, sizeof *assignments, by_shard);
    for (size_t i = 0; i < count; i++) {
        piece_add_record(&p->text, assignments[i].record);
        if (i + 1 == count || assignments[i + 1].shard != assignments[i].shard)
            TRY(append(p, assignments[i].shard, false, error));
    }
    const double share = p->reading.fraction;
    p->observer->progress(&(struct progress){as_things(p->summary.read, "record").text, share,
                                             (system_seconds() - p->started) * (1 / share - 1)});
    return STATUS_OK;
}

static enum status write_pieces(struct planner *p, const struct plan_options *options, struct error *error) {
    TRY(reading_prepare(&options->inputs, p->summary.config, &p->reading, error));
    const enum status status = split_run(&p->split, &p->reading, error);
    p->observer->progress(NULL);
    TRY(status);
    summary_conclude(&p->summary, p->observer);
    if (options->strict && p->summary.skipped)
        return FAIL(error, STATUS_BAD_INPUT, "%s skipped, and ‹strict› allows none",
                    as_things(p->summary.skipped, "record").text);
    for (int shard = 0; shard < p->split.shards; shard++) {
        piece_add_tail(&p->text, &p->split.manifest);
        TRY(append(p, shard, true, error));
    }

    const struct estimate estimate = estimate_run(&p->summary, 1, 1);
    const double needed = estimate.disk * (1 + p->folder->merges), room = free_disk(p->folder->path);
    p->folder->shards = p->split.shards;
    p->folder->merge_minutes = p->folder->least_minutes =
        (int)(30 + (double)p->summary.read / MERGED_RECORDS_A_MINUTE + estimate.disk / MERGED_BYTES_A_MINUTE);
    p->observer->note("%s in %s; the heaviest has %.3f times the mean work, roughly %s on an H100",
                      as_things(p->summary.read, "record").text, as_things(p->split.shards, "shard").text,
                      p->split.heaviest_share,
                      as_duration(1 + estimate.gpu_seconds * p->split.heaviest_share / p->split.shards).text);
    if (room >= 0 && needed > room)
        p->observer->note("warning: the shards%s will need about %s, and their disk has %s free",
                          p->folder->merges ? " and their merge" : "", as_bytes(needed).text, as_bytes(room).text);
    return state_write(folder_file(p->folder, "plan", ".state"), (struct job_state){"done", 1, 0}, error);
}

enum status plan(struct folder *folder, const struct run_config *config, const struct plan_options *options,
                 const struct observer *observer, struct error *error) {
    struct planner p = {
        folder, observer,
        .split = {folder->shards, options->most_shards, options->shard_work, write_records, .context = &p},
        .summary = {.config = config}, .started = system_seconds()};
    const enum status status = write_pieces(&p, options, error);
    manifest_free(&p.split.manifest);
    text_free(&p.text);
    return status;
}
