#include "base/deque.h"

void deque_grow(struct deque *deque) {
    size_t capacity = deque->capacity ? deque->capacity * 2 : 64;
    void **slots = memory_alloc(capacity * sizeof *slots);
    for (size_t i = 0; i < deque->count; i++) slots[i] = *deque_at(deque, i);
    free(deque->slots);
    *deque = (struct deque){slots, 0, deque->count, capacity};
}
