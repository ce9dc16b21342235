#include "store/sqlite/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/sqlite/seal.h"

enum { PAGES_A_TURN = 256 };

static int refuse(const char *folder, const char *cause, struct error *error) {
    return error_set(error, STEMMA_UNAVAILABLE, "cannot write a backup in %s: %s", folder, cause);
}

static int refuse_taken(const char *folder, struct error *error) {
    return error_set(error, STEMMA_EXISTS, "%s holds a store already; name a new or empty folder", folder);
}

static int copy_pages(struct database *source, sqlite3 *copy, const char *folder, struct error *error) {
    turn_take(&source->turn);
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source->connection, "main");
    int rc = backup ? SQLITE_OK : sqlite3_errcode(copy);
    while (rc == SQLITE_OK && database_ok(source)) {
        rc = sqlite3_backup_step(backup, PAGES_A_TURN);
        database_give_way(source);
    }
    sqlite3_backup_finish(backup);
    if (rc == SQLITE_CORRUPT) database_damaged(source, "a page that the backup read has a wrong checksum");
    *error = source->failure;
    turn_end(&source->turn);
    if (error->code) return (int)error->code;
    return rc == SQLITE_DONE ? 0 : refuse(folder, sqlite3_errstr(rc), error);
}

/* It is synced afterwards, outside the turn, where that holds up no commit. */
static int write_draft(struct database *source, const char *draft, const char *folder, struct error *error) {
    sqlite3 *copy;
    int rc = sqlite3_open_v2(draft, &copy, SQLITE_OPEN_READWRITE, seal_vfs());
    if (rc == SQLITE_OK) rc = seal_lay_out(copy);
    /* The last of these writes the header, by which the pages that follow are known to need seals. */
    if (rc == SQLITE_OK)
        rc =
            sqlite3_exec(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = 1",
                         NULL, NULL, NULL);
    rc =
        rc == SQLITE_OK ? copy_pages(source, copy, folder, error) : refuse(folder, sqlite3_errstr(rc), error);
    sqlite3_close(copy);
    return rc;
}

/* Under its real name a copy is whole, so one that was cut short is never taken for a backup. */
static int publish(const char *draft, const char *name, const char *folder, uint64_t *size,
                   struct error *error) {
    struct stat status;
    int failure = stat(draft, &status) ? errno : folder_sync(draft);
    if (!failure) *size = (uint64_t)status.st_size;
    if (!failure) failure = rename(draft, name) ? errno : folder_sync(folder);
    return failure ? refuse(folder, strerror(failure), error) : 0;
}

static bool holds_store(const char *folder) {
    const char *const names[] = {FOLDER_DATABASE, FOLDER_DATABASE "-wal", FOLDER_LOCK};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *path = g_build_filename(folder, names[i], NULL);
        found |= access(path, F_OK) == 0;
        g_free(path);
    }
    return found;
}

int backup_write(struct database *source, const char *folder, uint64_t *size, struct error *error) {
    if (holds_store(folder)) return refuse_taken(folder, error);
    int failure = folder_make(folder);
    if (failure) return refuse(folder, strerror(failure), error);
    char *name = g_build_filename(folder, FOLDER_DATABASE, NULL);
    char *draft = g_strconcat(name, ".partial-XXXXXX", NULL);
    int file = mkostemp(draft, O_CLOEXEC);
    int rc = file < 0 ? refuse(folder, strerror(errno), error) : 0;
    if (rc == 0) {
        close(file);
        rc = write_draft(source, draft, folder, error);
        if (rc == 0 && holds_store(folder)) rc = refuse_taken(folder, error);
        if (rc == 0) rc = publish(draft, name, folder, size, error);
        if (rc) unlink(draft);
    }
    g_free(draft);
    g_free(name);
    return rc;
}
