/* The paths that clients are watching, each until some time. The cores report changes only of those.
 * Threads: any. */
#ifndef STEMMA_CORE_WATCHLIST_H
#define STEMMA_CORE_WATCHLIST_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"

enum { WATCHLIST_PATHS = 64 };

struct watchlist {
    _Atomic int64_t until_ms; /* The latest of all. */
    pthread_mutex_t lock;
    size_t count;
    struct watched {
        char *path; /* Empty for every root. */
        int64_t until_ms;
    } paths[WATCHLIST_PATHS]; /* The one renewed last comes first. */
};

void watchlist_open(struct watchlist *list);
void watchlist_close(struct watchlist *list);
/* Returns whether the path was being watched already. In a full list, it replaces the stalest. */
bool watchlist_renew(struct watchlist *list, struct bytes path, int64_t now_ms, int64_t until_ms);

/* All that a step costs while nobody watches. */
static inline bool watchlist_is_active(const struct watchlist *list, int64_t now_ms) {
    return list && now_ms < atomic_load_explicit(&list->until_ms, memory_order_relaxed);
}
/* Whether this path is watched or, with `or_above`, an ancestor is. */
bool watchlist_has(struct watchlist *list, struct bytes path, bool or_above, int64_t now_ms);

#endif
