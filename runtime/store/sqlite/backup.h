/* A copy of the live database, by SQLite's backup on the store's own connection: that carries what is
 * committed meanwhile into the copy, so it never starts again. Threads: any; it takes its own turns. */
#ifndef STEMMA_STORE_SQLITE_BACKUP_H
#define STEMMA_STORE_SQLITE_BACKUP_H

#include "store/sqlite/database.h"

/* As `backup` in store.h. */
int backup_write(struct database *source, const char *folder, uint64_t *size, struct error *error);

#endif
