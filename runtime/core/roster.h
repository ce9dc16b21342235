/* What the cores know of the other nodes of their cluster. A node that is alone has none.
 * Threads: `held` changes only while every core is halted. The rest is for any. */
#ifndef STEMMA_CORE_ROSTER_H
#define STEMMA_CORE_ROSTER_H

#include <stdatomic.h>

#include "store/partitions.h"

enum { ROSTER_MEMBERS = STORE_PARTITIONS };

struct roster {
    struct partitions held;
    _Atomic uint64_t runs[ROSTER_MEMBERS];     /* Of the members, each of which keeps its slot; or 0. */
    _Atomic uint64_t owners[STORE_PARTITIONS]; /* The run that had each when last seen, or 0. */
};

static inline bool roster_has(const struct roster *roster, uint64_t run) {
    for (unsigned i = 0; roster && run && i < ROSTER_MEMBERS; i++)
        if (roster->runs[i] == run) return true;
    return false;
}

static inline bool roster_holds(const struct roster *roster, uint32_t partition) {
    return !roster || partitions_have(&roster->held, partition);
}

#endif
