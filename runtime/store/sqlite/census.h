/* How many live rows each version has, kept as rows are folded so that counting reads none of them. */
#ifndef STEMMA_STORE_SQLITE_CENSUS_H
#define STEMMA_STORE_SQLITE_CENSUS_H

#include "store/row.h"
#include "store/sqlite/database.h"

/* The changes of one transaction. Zeroed, it is empty. */
struct census {
    GHashTable *changes;
};

/* Does nothing for a row that is not live. */
void census_add(struct census *census, const struct row *row, int change);
/* Writes the changes, in the open transaction, and empties the census. */
void census_store(struct census *census, struct database *database);
void census_visit(struct database *database, count_visitor visit, void *context);

#endif
