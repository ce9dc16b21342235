/* The reads of store.h that visit rows. */
#ifndef STEMMA_STORE_SQLITE_READ_H
#define STEMMA_STORE_SQLITE_READ_H

#include "store/sqlite/log.h"

void read_row(struct log *log, const struct row *key, row_visitor visit, void *context);
/* Reads the tables alone, so fold first. A long scan gives way now and then. */
void read_list(struct database *database, const struct row_filter *filter, row_visitor visit, void *context);
/* Returns when the first row left over wakes. */
int64_t read_due(struct log *log, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
                 row_visitor visit, void *context);

#endif
