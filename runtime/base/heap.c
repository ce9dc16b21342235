#include "base/heap.h"

static bool sooner(const struct heap_entry *a, const struct heap_entry *b) {
    return a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a->order < b->order;
}

static void seat(struct heap *heap, size_t at, struct heap_entry entry) {
    heap->entries[at] = entry;
    *entry.slot = (uint32_t)at + 1;
}

static void sift(struct heap *heap, size_t at, struct heap_entry entry) {
    for (; at && sooner(&entry, &heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
        seat(heap, at, heap->entries[(at - 1) / 2]);
    for (size_t child; (child = at * 2 + 1) < heap->count; at = child) {
        if (child + 1 < heap->count && sooner(&heap->entries[child + 1], &heap->entries[child])) child++;
        if (!sooner(&heap->entries[child], &entry)) break;
        seat(heap, at, heap->entries[child]);
    }
    seat(heap, at, entry);
}

void heap_put(struct heap *heap, uint32_t *slot, int64_t due_ms, uint64_t order) {
    if (!*slot && heap->count == heap->capacity) {
        heap->capacity = heap->capacity ? heap->capacity * 2 : 1;
        heap->entries = memory_resize(heap->entries, heap->capacity * sizeof *heap->entries);
    }
    size_t at = *slot ? *slot - 1 : heap->count++;
    sift(heap, at, (struct heap_entry){due_ms, order, slot});
}

void heap_remove(struct heap *heap, uint32_t *slot) {
    if (!*slot) return;
    size_t at = *slot - 1;
    *slot = 0;
    if (at != --heap->count) sift(heap, at, heap->entries[heap->count]);
}

void heap_free(struct heap *heap) {
    free(heap->entries);
    *heap = (struct heap){0};
}
