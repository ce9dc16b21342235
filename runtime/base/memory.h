/* Allocation for the runtime's own structures. Running out ends the process: nothing acknowledged is
 * only in memory, so a restart recovers, while half-applied effects could not be undone. */
#ifndef STEMMA_BASE_MEMORY_H
#define STEMMA_BASE_MEMORY_H

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

_Noreturn void memory_exhausted(void);

static inline void *memory_checked(void *block) {
    if (UNLIKELY(!block)) memory_exhausted();
    return block;
}
static inline void *memory_alloc(size_t size) { return memory_checked(malloc(size ? size : 1)); }
static inline void *memory_zeroed(size_t size) { return memory_checked(calloc(1, size ? size : 1)); }
static inline void *memory_resize(void *block, size_t size) {
    return memory_checked(realloc(block, size ? size : 1));
}

#endif
