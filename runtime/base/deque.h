/* A queue of pointers with two ends. Zeroed, it is empty. */
#ifndef STEMMA_BASE_DEQUE_H
#define STEMMA_BASE_DEQUE_H

#include "base/memory.h"

struct deque {
    void **slots;
    size_t first, count, capacity; /* The capacity is a power of two. */
};

void deque_grow(struct deque *deque);

static inline void **deque_at(const struct deque *deque, size_t position) {
    return &deque->slots[(deque->first + position) & (deque->capacity - 1)];
}

static inline void deque_push(struct deque *deque, void *pointer) {
    if (UNLIKELY(deque->count == deque->capacity)) deque_grow(deque);
    *deque_at(deque, deque->count++) = pointer;
}

/* Neither is for an empty one. */
static inline void *deque_pop(struct deque *deque) { return *deque_at(deque, --deque->count); }
static inline void *deque_shift(struct deque *deque) {
    void *pointer = *deque_at(deque, 0);
    deque->first++;
    deque->count--;
    return pointer;
}

#endif
