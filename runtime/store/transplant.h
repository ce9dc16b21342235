/* Takes all that a SQLite store holds to a PostgreSQL one, while no node has either. Wherever it is cut
 * short, at most one of the two will serve, and doing it again finishes it. */
#ifndef STEMMA_STORE_TRANSPLANT_H
#define STEMMA_STORE_TRANSPLANT_H

#include "store/store.h"

/* `instances` is how many live ones the target then has. */
int transplant(struct store *source, const char *url, uint64_t *instances, struct error *error);
/* `refused` for a store that has been left, or has yet to arrive whole. */
int transplant_check(struct store *store, struct error *error);

#endif
