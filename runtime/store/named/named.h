/* Further stores, which have names, beside the main one. They hold rows and nothing else. */
#ifndef STEMMA_STORE_NAMED_NAMED_H
#define STEMMA_STORE_NAMED_NAMED_H

#include "store/store.h"

enum { NAMED_MOST = 30 };
/* Below this are the main store's rows that say which others hold something. */
#define NAMED_OUTBOX_PATH "/.outbox"

struct named_place {
    const char *name;
    const char *url; /* "postgresql://..." or "sqlite:FOLDER"; NULL is in memory. */
};

/* Takes `*store`, the main one, and replaces it with one over all, unless it has never had others. On failure
 * it is closed, and NULL. `refused` if a store that holds something is not among the places. */
int named_open(struct store **store, const struct named_place *places, size_t count, struct error *error);
/* As in commons.h, for a node that is no member of a cluster. It does nothing to any other kind of store. */
void named_abandon(struct store *store);

#endif
