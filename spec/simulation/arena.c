/* The product's memory, at addresses that the seed alone decides. Libraries keep the system's, and under
 * AddressSanitizer all do. What is fresh or freed is filled with junk, so that a read of it shows. */
#ifndef __SANITIZE_ADDRESS__
#include <sys/mman.h>

#include "trace.h"

#define ARENA ((char *)0x300000000000)
#define HALF_BYTES ((size_t)1 << 30)
enum { GRAIN = 16, FINE_BYTES = 1024, LARGE_BYTES = 64 << 10, JUNK_BYTES = 4096, CLASSES = 128 };

struct block {
    struct block *next; /* While it is free. */
    uint32_t size;
    uint16_t class;
    bool free;
};

static struct block *free_blocks[CLASSES];
/* Large blocks are mostly left untouched, so only the half for small ones has huge pages. */
static size_t used_bytes[2];

void __real_free(void *memory);
void *__real_realloc(void *memory, size_t size);

static __attribute__((constructor(101))) void open_arena(void) {
    if (mmap(ARENA, 2 * HALF_BYTES, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
        memory_exhausted();
    madvise(ARENA, HALF_BYTES, MADV_HUGEPAGE);
}

static struct block *block_of(void *memory) {
    return (uintptr_t)memory - (uintptr_t)ARENA < 2 * HALF_BYTES ? (struct block *)memory - 1 : NULL;
}

static void *fill(struct block *block) {
    return memset(block + 1, 0xdb, block->size < JUNK_BYTES ? block->size : JUNK_BYTES);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    size_t *used = &used_bytes[size >= LARGE_BYTES];
    size_t start = (*used + sizeof(struct block) + alignment - 1) & -alignment;
    if ((*used = start + size) > HALF_BYTES) sim_fail("the run needs too much memory");
    struct block *block = block_of(ARENA + (size >= LARGE_BYTES) * HALF_BYTES + start);
    *block = (struct block){.size = (uint32_t)size};
    return block + 1;
}

void *__wrap_malloc(size_t size) {
    size_t bits = size > FINE_BYTES ? 64 - (size_t)__builtin_clzll(size - 1) : 0;
    size_t class = bits ? FINE_BYTES / GRAIN + bits : (size + GRAIN - 1) / GRAIN + !size;
    struct block *block = free_blocks[class];
    if (!block) block = block_of(__wrap_aligned_alloc(GRAIN, bits ? (size_t)1 << bits : class * GRAIN));
    free_blocks[class] = block->next;
    *block = (struct block){.size = block->size, .class = (uint16_t) class};
    return fill(block);
}

void *__wrap_calloc(size_t count, size_t size) {
    return memset(__wrap_malloc(count * size), 0, count * size);
}

void __wrap_free(void *memory) {
    struct block *block = block_of(memory);
    if (!block) {
        __real_free(memory);
        return;
    }
    if (block->free) abort();
    fill(block);
    block->free = true;
    block->next = free_blocks[block->class];
    free_blocks[block->class] = block;
}

void __wrap_g_free(void *memory) { __wrap_free(memory); }

void *__wrap_realloc(void *memory, size_t size) {
    struct block *block = block_of(memory);
    if (!block) return memory ? __real_realloc(memory, size) : __wrap_malloc(size);
    if (size <= block->size) return memory;
    void *larger = memcpy(__wrap_malloc(size), memory, block->size);
    __wrap_free(memory);
    return larger;
}
#endif
