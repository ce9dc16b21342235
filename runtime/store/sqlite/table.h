/* The folded rows. A small body lies in its row; the rest is a chain of chunks, newest first, so that
 * appending reads and rewrites none of it. Whatever is read is checked against its checksum. */
#ifndef STEMMA_STORE_SQLITE_TABLE_H
#define STEMMA_STORE_SQLITE_TABLE_H

#include "store/sqlite/census.h"

struct table_row {
    struct row row;  /* Its `body` is only the part that lies in the row. */
    int64_t through; /* The place in the log of its last change. */
    size_t size;     /* Of the whole body. */
    int64_t chunk;   /* The newest, or 0. */
};

#define TABLE_SELECT                                                                                         \
    "SELECT path, scope, part, incarnation, version, status, faults, wake_ms, expire_ms, through, size,"     \
    " chunk, checksum, body FROM instances "

/* Steps a query that begins with TABLE_SELECT. The row lasts until its next step. */
bool table_next(struct database *database, sqlite3_stmt *query, struct table_row *stored);
/* The row lasts until the next find. */
bool table_find(struct database *database, const struct row *key, struct table_row *stored);
void table_read_body(struct database *database, const struct table_row *stored, struct buffer *out);

/* Both need a transaction. */
void table_apply(struct database *database, const struct row *change, int64_t through, struct census *census);
void table_delete(struct database *database, const struct table_row *stored, struct census *census);

#endif
