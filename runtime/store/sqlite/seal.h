/* A checksum at the end of each page of the database file, by way of a VFS around the default one.
 * Checksums in rows cannot show that a row is absent: with one bit wrong in an index or a page's header,
 * SQLite answers that there is no such instance, or no timer due. Threads: any. */
#ifndef STEMMA_STORE_SQLITE_SEAL_H
#define STEMMA_STORE_SQLITE_SEAL_H

#include <sqlite3.h>

/* Makes room for seals in a new database, before its first write, which turning the WAL on is.
 * Returns SQLite's code. */
int seal_lay_out(sqlite3 *connection);

/* The name to open a database with. Reading a page whose seal is wrong gives SQLITE_CORRUPT. */
const char *seal_vfs(void);

#endif
