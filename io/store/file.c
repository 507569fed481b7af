// The database as a file: recognising it, locking it, and its journal.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/system.h"
#include "io/store/internal.h"

enum { BUSY_MILLISECONDS = 30000, CLOSING_SECONDS = 3 };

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
        return STATUS_OK;
    if (pread(store->descriptor, header, sizeof header, 0) < 0)
        return FAIL(error, STATUS_FAILED, "%s: %s", store->path, strerror(errno));
    if (memcmp(header, "SQLite format 3", 16) != 0 || big_endian(header + 68) != APPLICATION_ID)
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a fatseq database%s", store->path,
                    mode == STORE_READ ? "" : ", and was left untouched; choose another file with -o");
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

// SQLite locks for one transaction. This lock lasts for the run, on a byte that SQLite never uses.
static enum status lock_for_writing(const struct store *store, struct error *error) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0x7fff0000, .l_len = 1};
    if (fcntl(store->descriptor, F_OFD_SETLK, &lock) == 0)
        return STATUS_OK;
    if (errno == EAGAIN || errno == EACCES)
        return FAIL(error, STATUS_FAILED, "another fatseq is writing %s; wait for it, or choose another file with -o",
                    store->path);
    return FAIL(error, STATUS_FAILED, "cannot lock %s: %s; write to a file system that has locks", store->path,
                strerror(errno));
}

// Leaves the descriptor at -1 where STORE_CONTINUE finds no file.
static enum status open_descriptor(struct store *store, enum store_mode mode, struct error *error) {
    char folder[PATH_MAX];
    path_folder(store->path, folder);
    if (mode != STORE_READ && faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) != 0)
        return FAIL(error, STATUS_FAILED, "cannot write in the folder %s: %s; choose another place with -o", folder,
                    strerror(errno));
    const int flags = mode == STORE_READ ? O_RDONLY : mode == STORE_CREATE ? O_RDWR | O_CREAT : O_RDWR;
    store->descriptor = open(store->path, flags | O_CLOEXEC | O_NONBLOCK, 0666);
    if (store->descriptor < 0 && mode == STORE_CONTINUE && errno == ENOENT)
        return STATUS_OK;
    if (store->descriptor < 0)
        return FAIL(error, mode == STORE_READ ? STATUS_BAD_INPUT : STATUS_FAILED, "cannot %s %s: %s",
                    mode == STORE_READ ? "read" : "write", store->path, strerror(errno));
    TRY(check_header(store, mode, error));
    return mode == STORE_READ ? STATUS_OK : lock_for_writing(store, error);
}

static enum status connect_to(struct store *store, enum store_mode mode, struct error *error) {
    // Smaller sort runs, and no global lock around malloc. Both are refused, harmlessly, once SQLite has started.
    (void)sqlite3_config(SQLITE_CONFIG_PMASZ, 32U);
    (void)sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    char name[PATH_MAX]; // "./" keeps a name from being read as a URI or as :memory:
    TRY(path_format(name, error, "%s%s", store->path[0] == '/' ? "" : "./", store->path));
    // A reader opens for writing where it may, so that it can recover the journal of a killed run. Its one transaction
    // shows it the database as it was at the start.
    if (sqlite3_open_v2(name, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(store->db, BUSY_MILLISECONDS) != SQLITE_OK)
        return sql_failure(store, error);
    TRY(sql_script(store, mode == STORE_READ ? "PRAGMA query_only = ON; BEGIN" : "PRAGMA page_size = 65536", error));

    int64_t version;
    TRY(sql_integers(store, "PRAGMA user_version", NULL, &version, 1, error));
    if (version > FORMAT_VERSION)
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has format version %lld, and this fatseq reads up to %d; use a newer release", store->path,
                    (long long)version, FORMAT_VERSION);
    store->has_schema = version > 0;
    return STATUS_OK;
}

enum status store_open(const char *path, enum store_mode mode, struct store **opened, struct error *error) {
    *opened = NULL;
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return FAIL_NO_MEMORY(error);
    store->descriptor = -1;
    store->path = strdup(path);
    enum status status = store->path ? open_descriptor(store, mode, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK && store->descriptor >= 0)
        status = connect_to(store, mode, error);
    if (status == STATUS_OK && store->db)
        *opened = store;
    else
        (void)store_close(store); // nothing was written
    return status;
}

enum status store_is_complete(struct store *store, bool *complete, struct error *error) {
    int64_t value = 0;
    if (store->has_schema)
        TRY(sql_integers(store, "SELECT value FROM facts WHERE key = 'complete'", NULL, &value, 1, error));
    *complete = value;
    return STATUS_OK;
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

enum status store_enter_wal(struct store *store, struct error *error) {
    if (!is_local(store->descriptor))
        return sql_script(store, "PRAGMA journal_mode = DELETE", error);
    store->in_wal = true;
    // A short log is copied into the file while the devices work, and not all at the end.
    return sql_script(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 64",
                      error);
}

// Any other open connection prevents this, and SQLite does not wait for it.
static bool leave_wal(struct store *store) {
    if (!sqlite3_get_autocommit(store->db) && sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL) != SQLITE_OK)
        return false;
    int code = sqlite3_busy_timeout(store->db, 0);
    for (const double until = system_seconds() + CLOSING_SECONDS; code == SQLITE_OK || code == SQLITE_BUSY;) {
        code = sqlite3_exec(store->db, "PRAGMA main.journal_mode = DELETE", NULL, NULL, NULL);
        if (code != SQLITE_BUSY || system_seconds() > until)
            break;
        system_sleep(0.003);
    }
    return code != SQLITE_BUSY; // after any other failure the log stays, and the next connection recovers it
}

bool store_close(struct store *store) {
    if (!store)
        return true;
    for (int i = 0; i < MOST_STATEMENTS; i++)
        (void)sqlite3_finalize(store->prepared[i].statement); // repeats the last step's result
    const bool single_file = !store->in_wal || leave_wal(store);
    (void)sqlite3_close(store->db); // fails only while statements remain
    if (store->descriptor >= 0)
        (void)close(store->descriptor); // last, since closing any descriptor of a file drops SQLite's locks on it
    free(store->path);
    free(store);
    return single_file;
}
