// The database as a file: recognising it, locking it, and its journal.
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"
#include "io/file/publish.h"
#include "io/store/internal.h"

enum { READERS_PATIENCE_SECONDS = 30, FINISHING_SECONDS = 3, CHECKPOINT_PAGES = 64 };
enum { SHARED_LOCK_START = 0x40000002, SHARED_LOCK_BYTES = 510 }; // of SQLite's file format

// Lets the same SQL read format 1, without a change to the file.
static const char FORMAT_1_VIEWS[] =
    "CREATE TEMP VIEW entries AS SELECT *, NULL AS checksum FROM main.entries;"
    "CREATE TEMP VIEW vectors AS SELECT *, NULL AS checksum FROM main.vectors;"
    "CREATE TEMP VIEW residue_chunks AS SELECT *, NULL AS checksum FROM main.residue_chunks";

static uint32_t big_endian(const unsigned char *bytes) {
    return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

// Looks at the header without SQLite, which might roll back or checkpoint a file that is not ours.
static enum status check_header(const struct store *store, enum store_mode mode, struct error *error) {
    unsigned char header[100] = {0};
    struct stat about;
    if (fstat(store->descriptor, &about) != 0 || !S_ISREG(about.st_mode))
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a regular file", store->path);
    if (about.st_size == 0)
        return store->is_writer ? remove_journals(store->path, error) : STATUS_OK;
    if (pread(store->descriptor, header, sizeof header, 0) < 0)
        return FAIL(error, STATUS_FAILED, "%s: %s", store->path, strerror(errno));
    if (memcmp(header, "SQLite format 3", 16) != 0 || big_endian(header + 68) != APPLICATION_ID)
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a fatseq database%s", store->path,
                    mode == STORE_READ ? "" : ", and was left untouched«other file»");
    return STATUS_OK;
}

bool file_is_sqlite(const char *path) {
    char start[16] = "";
    struct stat about;
    const int descriptor = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    const bool matches = descriptor >= 0 && read(descriptor, start, sizeof start) == sizeof start &&
                         !memcmp(start, "SQLite format 3", sizeof start);
    if (descriptor >= 0)
        (void)close(descriptor); // only read
    return matches;
}

// Leaves the descriptor at -1 where STORE_CONTINUE finds no file. SQLite locks for one transaction, and the writer's
// lock lasts for the run.
static enum status open_descriptor(struct store *store, enum store_mode mode, struct error *error) {
    char folder[PATH_MAX];
    path_folder(store->path, folder);
    if (mode != STORE_READ && faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) != 0)
        return FAIL(error, STATUS_FAILED, "cannot write in the folder %s: %s«other place»", folder, strerror(errno));
    if (mode != STORE_READ)
        TRY(open_locked(store->path, mode == STORE_CREATE, true, &store->descriptor, error));
    else if ((store->descriptor = open(store->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return FAIL(error, STATUS_BAD_INPUT, "cannot read %s: %s", store->path, strerror(errno));
    return store->descriptor < 0 ? STATUS_OK : check_header(store, mode, error);
}

// A stop still leaves a second, so that a brief query does not cost the last commit.
static int wait_for_lock(void *context, int attempts) {
    struct store *store = context;
    if (!attempts)
        store->waiting_since = system_seconds();
    const double waited = system_seconds() - store->waiting_since;
    store->stopped |= waited > 1 && store->observer && store->observer->stop_requested();
    if (store->stopped || store->is_finishing || (!store->is_writer && waited > READERS_PATIENCE_SECONDS))
        return false;
    if (waited > 2 && store->observer && !store->told_of_waiting) {
        store->observer->notice("waiting for another program to finish with %s", store->path);
        store->told_of_waiting = true;
    }
    system_sleep(attempts < 100 ? 0.002 : 0.05);
    return true;
}

// Closing any descriptor of a file drops SQLite's locks on it. This copy of its read lock belongs to ours alone.
static bool set_read_lock(const struct store *store, short type) {
    struct flock lock = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = SHARED_LOCK_START, .l_len = SHARED_LOCK_BYTES};
    return fcntl(store->descriptor, F_OFD_SETLK, &lock) == 0;
}

static enum status hold_read_lock(const struct store *store, struct error *error) {
    return set_read_lock(store, F_RDLCK)
               ? STATUS_OK
               : FAIL(error, STATUS_FAILED, "cannot lock %s: %s", store->path, strerror(errno));
}

static enum status connect_to(struct store *store, struct error *error) {
    // Smaller sort runs, and no global lock around malloc. Both are refused, harmlessly, once SQLite has started.
    (void)sqlite3_config(SQLITE_CONFIG_PMASZ, 32U);
    (void)sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    char name[PATH_MAX]; // "./" keeps a name from being read as a URI or as :memory:
    TRY(path_format(name, error, "%s%s", store->path[0] == '/' ? "" : "./", store->path));
    // A reader opens for writing where it may, so that it can recover the journal of a killed run. Its one transaction
    // shows it the database as it was at the start.
    if (sqlite3_open_v2(name, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK ||
        sqlite3_busy_handler(store->db, wait_for_lock, store) != SQLITE_OK)
        return sql_failure(store, error);
    TRY(store_add_checksum_function(store, error));
    TRY(sql_script(store, store->is_writer ? "PRAGMA page_size = 65536" : "PRAGMA cell_size_check = ON; BEGIN", error));

    TRY(sql_integers(store, "PRAGMA user_version", NULL, &store->format, 1, error));
    if (store->format < 0 || store->format > FORMAT_VERSION)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has format version %lld, and this fatseq reads up to %d; use a newer release", store->path,
                    (long long)store->format, FORMAT_VERSION);
    int64_t has_codes;
    TRY(sql_integers(store, "SELECT count(*) FROM sqlite_master WHERE name = 'codes'", NULL, &has_codes, 1, error));
    store->is_index = has_codes;
    if (store->is_writer)
        return STATUS_OK;
    TRY(hold_read_lock(store, error));
    return store->format == 1 ? sql_script(store, FORMAT_1_VIEWS, error) : STATUS_OK;
}

enum status store_open(const char *path, enum store_mode mode, const struct observer *observer, struct store **opened,
                       struct error *error) {
    *opened = NULL;
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return FAIL_NO_MEMORY(error);
    store->descriptor = -1;
    store->is_writer = mode != STORE_READ;
    store->observer = observer;
    store->path = strdup(path);
    enum status status = store->path ? open_descriptor(store, mode, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK && store->descriptor >= 0)
        status = connect_to(store, error);
    if (status == STATUS_OK && store->db)
        *opened = store;
    else
        store_close(store);
    return status;
}

enum status store_is_complete(struct store *store, bool *complete, struct error *error) {
    int64_t value = 0;
    if (store->format)
        TRY(sql_integers(store, "SELECT value FROM facts WHERE key = 'complete'", NULL, &value, 1, error));
    *complete = value;
    return STATUS_OK;
}

enum status store_check_name(const struct store *store, struct error *error) {
    return path_leads_to(store->path, store->descriptor)
               ? STATUS_OK
               : FAIL(error, STATUS_FAILED, "%s was moved or deleted during the run", store->path);
}

// Write-ahead logging needs shared memory, so it is used only on file systems known to be local.
static bool is_local(int descriptor) {
    static const uint32_t local[] = {
        0xef53,     0x58465342, 0x9123683e, 0x2fc12fc1, // ext4, XFS, Btrfs, ZFS
        0x01021994, 0x794c7630, 0xf2f52010, 0xca451a4e, // tmpfs, overlay, F2FS, bcachefs
    };
    struct statfs about;
    if (fstatfs(descriptor, &about) != 0)
        return false;
    for (size_t i = 0; i < sizeof local / sizeof *local; i++) {
        if ((uint32_t)about.f_type == local[i])
            return true;
    }
    return false;
}

// A short log is copied into the file while the devices work, and not all at the end. SQLite's own hook would do the
// same, but it hides a failure.
static int checkpoint(void *context, sqlite3 *db, const char *name, int pages) {
    (void)context;
    const int code = pages < CHECKPOINT_PAGES ? SQLITE_OK : sqlite3_wal_checkpoint(db, name);
    return code == SQLITE_BUSY ? SQLITE_OK : code;
}

enum status store_choose_journal(struct store *store, bool wants_log, struct error *error) {
    store->is_local = is_local(store->descriptor);
    if (!wants_log || !store->is_local)
        return sql_script(store, "PRAGMA journal_mode = DELETE", error);
    TRY(sql_script(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error));
    store->in_wal = true;
    (void)sqlite3_wal_hook(store->db, checkpoint, NULL); // gives the last hook's context
    return STATUS_OK;
}

// Any other open connection prevents this, and SQLite does not wait for it. The log then stays, and a write under full
// synchronization gets it onto the disk.
static enum status leave_wal(struct store *store, struct error *error) {
    TRY(sql_script(store, "PRAGMA synchronous = FULL", error));
    store->is_finishing = true;
    for (const double until = system_seconds() + FINISHING_SECONDS; system_seconds() < until; system_sleep(0.003)) {
        const enum status status = sql_script(store, "PRAGMA main.journal_mode = DELETE", error);
        if (status == STATUS_OK || sqlite3_errcode(store->db) != SQLITE_BUSY)
            return status;
    }
    store->is_finishing = false;
    if (store->observer)
        store->observer->note("another program has %s open, so it stays in WAL mode; run the same command again later "
                              "to make it one file",
                              store->path);
    return sql_script(store, phrase_format("PRAGMA user_version = %d", FORMAT_VERSION).text, error);
}

// A file that a run is writing has a log, and a snapshot of that is in no writer's way. So the reader keeps it.
enum status store_pause(struct store *store, struct error *error) {
    int64_t has_log = 0;
    for (int i = 0; i < MOST_STATEMENTS; i++)
        (void)sqlite3_reset(store->prepared[i].statement); // repeats the last step's result
    if (!store->data_version)
        TRY(sql_integers(store, "SELECT journal_mode = 'wal' FROM pragma_journal_mode", NULL, &has_log, 1, error));
    if (has_log || sqlite3_get_autocommit(store->db))
        return STATUS_OK;
    if (!store->data_version)
        TRY(sql_integers(store, "PRAGMA data_version", NULL, &store->data_version, 1, error));
    TRY(sql_script(store, "COMMIT", error));
    return set_read_lock(store, F_UNLCK)
               ? STATUS_OK
               : FAIL(error, STATUS_FAILED, "cannot unlock %s: %s", store->path, strerror(errno));
}

enum status store_resume(struct store *store, struct error *error) {
    int64_t version;
    store->stopped = false;
    if (!store->data_version)
        return STATUS_OK;
    TRY(sql_script(store, "BEGIN", error));
    TRY(sql_integers(store, "PRAGMA data_version", NULL, &version, 1, error));
    if (version != store->data_version)
        return FAIL(error, STATUS_FAILED, "%s has changed since it was opened; open it again", store->path);
    return hold_read_lock(store, error);
}

static void forget_statements(struct store *store) {
    for (int i = 0; i < MOST_STATEMENTS; i++)
        (void)sqlite3_finalize(store->prepared[i].statement); // repeats the last step's result
    memset(store->prepared, 0, sizeof store->prepared);
}

// SQLite ignores a failure to close a file or to sync its folder, so both are done again here.
enum status store_finish(struct store *store, struct error *error) {
    assert(store->is_writer);
    writeback_stop(store->writeback);
    store->writeback = NULL;
    forget_statements(store);
    if (!sqlite3_get_autocommit(store->db))
        TRY(sql_script(store, "ROLLBACK", error));
    TRY(store_check_name(store, error));
    if (store->in_wal)
        TRY(leave_wal(store, error));
    if (sqlite3_close(store->db) != SQLITE_OK)
        return sql_failure(store, error);
    store->db = NULL;
    const int copy = fsync(store->descriptor) ? -1 : dup(store->descriptor);
    if (copy < 0 || close(copy) != 0)
        return FAIL(error, STATUS_FAILED, "cannot write %s: %s", store->path, strerror(errno));
    return sync_folder_of(store->path, error);
}

void store_close(struct store *store) {
    if (!store)
        return;
    writeback_stop(store->writeback);
    forget_statements(store);
    if (store->db && !store->is_writer)
        (void)set_read_lock(store, F_UNLCK); // at worst, SQLite leaves a log that it would have cleared
    (void)sqlite3_close(store->db);          // fails only while statements remain
    if (store->descriptor >= 0)
        (void)close(store->descriptor); // store_finish has checked what was written
    free(store->path);
    free(store);
}
