/* A heap of deadlines, soonest first, and among equals by `order`. Each entry lives in its owner as a slot,
 * which is 0 while it is not in the heap. */
#ifndef STEMMA_BASE_HEAP_H
#define STEMMA_BASE_HEAP_H

#include "base/calendar.h"

struct heap_entry {
    int64_t due_ms;
    uint64_t order;
    uint32_t *slot;
};

struct heap {
    struct heap_entry *entries;
    uint32_t count, capacity;
};

/* Adds the entry, or moves it. */
void heap_put(struct heap *heap, uint32_t *slot, int64_t due_ms, uint64_t order);
void heap_remove(struct heap *heap, uint32_t *slot);
void heap_free(struct heap *heap);

static inline int64_t heap_next_ms(const struct heap *heap) {
    return heap->count ? heap->entries[0].due_ms : NEVER_MS;
}

#endif
