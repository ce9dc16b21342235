/* The data folder, and the lock file that keeps a second process out of it.
 * The lock file also witnesses how many writes the database has made: SQLite takes a damaged or missing
 * WAL for a shorter one, and an emptied database for a new one, and says nothing. */
#ifndef STEMMA_STORE_SQLITE_FOLDER_H
#define STEMMA_STORE_SQLITE_FOLDER_H

#include "base/error.h"

#define FOLDER_DATABASE "stemma.db"
#define FOLDER_LOCK "stemma.lock"

struct folder {
    char *database; /* An absolute path; NULL until the folder is open. */
    int lock;
};

/* Makes the folder and an empty database file if need be. `refused` while another holds it. */
int folder_open(struct folder *folder, const char *path, struct error *error);
/* Each returns 0 or an errno. The first makes missing parents too; the second takes a file or a folder. */
int folder_make(const char *path);
int folder_sync(const char *path);

/* These three do nothing with a zeroed folder. */
void folder_close(struct folder *folder);
/* Call it once the write is on disk. Then the witness may lag, and needs no sync. */
void folder_witness(struct folder *folder, int64_t writes);
int64_t folder_witnessed(struct folder *folder);

#endif
