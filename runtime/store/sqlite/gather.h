/* Joins writes that follow each other in a file. SQLite writes a page at a time, and the head of each frame
 * of the WAL by itself, which costs the kernel three times as much. A write that fails is reported by the
 * call that flushes it, at the latest by the sync. Threads: one at a time. */
#ifndef STEMMA_STORE_SQLITE_GATHER_H
#define STEMMA_STORE_SQLITE_GATHER_H

#include <sqlite3.h>

#include "base/buffer.h"

struct gather {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *plain;
    struct buffer unwritten;
    int64_t offset;
};

/* Gives the open file methods of its own, which are in `gather`. That must last until the file is closed. */
void gather_install(struct gather *gather, sqlite3_file *file);
/* Two of those methods, for one who replaces them. */
int gather_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset);
int gather_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset);

#endif
