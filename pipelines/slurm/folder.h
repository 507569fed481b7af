// The folder DB.shards, which is all that the commands and the jobs of one submission share. docs/cluster.md lists its
// files.
#pragma once

#include "base/system.h"
#include "io/slurm/slurm.h"

enum job_kind { JOB_PLAN, JOB_TASKS, JOB_MERGE, JOB_KINDS };

extern const char *const JOB_NAMES[JOB_KINDS]; // of their scripts, logs and states

enum { FOLDER_FORMAT = 2, UNPLANNED_MINUTES = 720 };

struct job {
    enum job_kind kind;
    struct phrase id;
};

// Starts zeroed.
struct folder {
    char database[PATH_MAX], path[PATH_MAX]; // both absolute
    int lock;                                // a descriptor, plus 1

    // What job.json keeps
    int shards, throttle;
    bool merges, plans_in_job, cancelled;
    int format;                              // FOLDER_FORMAT, or 1 for a folder of fatseq 0.1
    int merge_minutes, least_minutes;        // the merge's time limit, and the least that it or the plan may be given
    struct words task_options, side_options; // for sbatch: the array's, and those of the jobs that plan and merge
    ARRAY(struct job) jobs;
};

struct file_name {
    char text[PATH_MAX + 64];
};

// A file in the folder, by the name of a job or by a shard's number.
struct file_name folder_file(const struct folder *folder, const char *name, const char *suffix);
struct file_name folder_shard_file(const struct folder *folder, int shard, const char *suffix);

// Only fills in the two paths.
enum status folder_locate(const char *database, struct folder *folder, struct error *error);

// Refuses a folder that is in the way of a new submission. What a killed submission left is not.
enum status folder_check_unused(const struct folder *folder, struct error *error);

// Makes the folder or clears it, and locks it. Until folder_commit, the next submission may clear it again.
enum status folder_create(struct folder *folder, struct error *error);
enum status folder_commit(const struct folder *folder, struct error *error);

// `to_change` keeps other commands from changing it until it is closed.
enum status folder_open(const char *database, bool to_change, struct folder *folder, struct error *error);
enum status folder_save(const struct folder *folder, struct error *error);
void folder_close(struct folder *folder);

// The context that the run's options leave unsaid, or NULL for the default.
const char *folder_context(const struct folder *folder);

// What a job has last said of itself.
struct job_state {
    char word[16]; // running, stopped, failed or done; empty if it has never started
    double fraction, seconds_left;
};

struct job_state state_read(struct file_name file);
enum status state_write(struct file_name file, struct job_state state, struct error *error);

bool folder_has_job(const struct folder *folder, enum job_kind kind);
bool folder_is_planned(const struct folder *folder);
bool folder_is_merged(const struct folder *folder);
bool folder_shard_is_done(const struct folder *folder, int shard);

// The last lines of a log, or nothing.
void log_tail(struct file_name file, int lines, struct text *tail);
