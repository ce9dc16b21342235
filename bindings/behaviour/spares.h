/* Small blocks that Lua has freed, kept for its next requests. Lua says how large a block is when it frees
 * it, so this is a few instructions where malloc and free take dozens. Threads: one. */
#ifndef STEMMA_BEHAVIOUR_SPARES_H
#define STEMMA_BEHAVIOUR_SPARES_H

#include "base/buffer.h"

enum { SPARE_GRAIN = 8, SPARE_LARGEST = 256 };

/* A sanitizer has to see every block go. */
#if defined(__SANITIZE_ADDRESS__)
#define SPARES_MOST_BYTES 0
#else
#define SPARES_MOST_BYTES (2 << 20)
#endif

struct spares {
    void *lists[SPARE_LARGEST / SPARE_GRAIN + 1]; /* Each block begins with a pointer to the next. */
    size_t bytes;
};

static inline size_t spare_class(size_t size) { return (size + SPARE_GRAIN - 1) / SPARE_GRAIN; }
/* What to ask malloc for, so that the block will do for any of its class. */
static inline size_t spare_size(size_t size) { return spare_class(size) * SPARE_GRAIN; }

/* NULL if there is none. */
static inline void *spares_take(struct spares *spares, size_t size) {
    void *block = size <= SPARE_LARGEST ? spares->lists[spare_class(size)] : NULL;
    if (!block) return NULL;
    spares->lists[spare_class(size)] = *(void **)block;
    spares->bytes -= spare_size(size);
    return block;
}

/* False if the block is still the caller's. */
static inline bool spares_keep(struct spares *spares, void *block, size_t size) {
    if (size > SPARE_LARGEST || spares->bytes + size > SPARES_MOST_BYTES) return false;
    *(void **)block = spares->lists[spare_class(size)];
    spares->lists[spare_class(size)] = block;
    spares->bytes += spare_size(size);
    return true;
}

static inline void spares_free(struct spares *spares) {
    for (size_t size = SPARE_GRAIN; size <= SPARE_LARGEST; size += SPARE_GRAIN)
        for (void *block; (block = spares_take(spares, size));) free(block);
}

#endif
