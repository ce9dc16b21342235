/* The threads that run transactions, each with connections of its own. A transaction has one thread, of the
 * database that it uses first, from its first statement to its end. */
#ifndef STEMMA_EFFECTS_SQL_POOL_H
#define STEMMA_EFFECTS_SQL_POOL_H

#include "effects/effects.h"

struct pool *pool_open(const struct effects *effects);
/* These three are as in struct outside; the second takes the errand. */
void pool_close(struct pool *pool, bool tidy);
void pool_take(struct pool *pool, struct errand *errand);
void pool_bereave(struct pool *pool, uint64_t run);
void pool_owed(struct pool *pool, struct buffer *envelopes);

#endif
