#include "store/sqlite/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

enum { LOCK_TRIES = 25, LOCK_PAUSE_US = 20000 };

/* The static functions that can fail return 0 or an errno. */

int folder_sync(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno;
    int failure = fsync(descriptor) ? errno : 0;
    close(descriptor);
    return failure;
}

/* A folder outlasts a power cut only once its parent is synced, so g_mkdir_with_parents will not do. */
int folder_make(const char *path) {
    if (access(path, F_OK) == 0) return 0;
    if (errno != ENOENT) return errno;
    char *parent = g_path_get_dirname(path);
    int failure = strcmp(parent, path) ? folder_make(parent) : ENOENT;
    if (!failure && mkdir(path, 0700) && errno != EEXIST) failure = errno;
    if (!failure) failure = folder_sync(parent);
    g_free(parent);
    return failure;
}

/* Waits a moment, since a process that was just killed holds its lock until it is quite gone. */
static int take_lock(const char *folder, int *lock) {
    char *path = g_build_filename(folder, FOLDER_LOCK, NULL);
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int failure = *lock < 0 ? errno : 0;
    g_free(path);
    for (int tries = 1; !failure && flock(*lock, LOCK_EX | LOCK_NB); tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES) failure = errno;
        g_usleep(LOCK_PAUSE_US);
    }
    return failure;
}

/* SQLite would let everyone read it. */
static int make_database(const char *folder, const char *database) {
    int descriptor = open(database, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0) return errno == EEXIST ? 0 : errno;
    close(descriptor);
    return folder_sync(folder);
}

int folder_open(struct folder *folder, const char *path, struct error *error) {
    int lock = -1;
    int failure = *path ? folder_make(path) : ENOENT;
    if (!failure) failure = take_lock(path, &lock);
    if (lock >= 0) {
        /* Absolute, or SQLite would read a folder named "file:x" as a URI. */
        char *base = g_path_is_absolute(path) ? g_strdup("/") : g_get_current_dir();
        *folder = (struct folder){g_build_filename(base, path, FOLDER_DATABASE, NULL), lock};
        g_free(base);
        if (!failure) failure = make_database(path, folder->database);
    }
    if (!failure) return 0;
    folder_close(folder);
    if (failure == EWOULDBLOCK)
        return error_set(error, STEMMA_REFUSED, "the data folder %s is in use by another process", path);
    return error_set(error, STEMMA_UNAVAILABLE, "cannot open the data folder %s: %s", path,
                     strerror(failure));
}

void folder_close(struct folder *folder) {
    if (!folder->database) return;
    close(folder->lock);
    g_free(folder->database);
    folder->database = NULL;
}

void folder_witness(struct folder *folder, int64_t writes) {
    if (!folder->database) return;
    uint64_t note[] = {GUINT64_TO_BE(writes), GUINT64_TO_BE(hash_mix(0, (uint64_t)writes))};
    ssize_t written = pwrite(folder->lock, note, sizeof note, 0);
    (void)written; /* A witness that lags is still true. */
}

int64_t folder_witnessed(struct folder *folder) {
    uint64_t note[2];
    if (!folder->database || pread(folder->lock, note, sizeof note, 0) != sizeof note) return 0;
    uint64_t writes = GUINT64_FROM_BE(note[0]);
    return GUINT64_FROM_BE(note[1]) == hash_mix(0, writes) ? (int64_t)writes : 0;
}
