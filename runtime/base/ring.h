/* Circular lists whose links live in their members. A list is a pointer to its first link, or NULL. */
#ifndef STEMMA_BASE_RING_H
#define STEMMA_BASE_RING_H

#include <stddef.h>

struct link {
    struct link *previous, *next; /* `next` is NULL outside a list. */
};

static inline void ring_append(struct link **ring, struct link *link) {
    struct link *first = *ring;
    if (!first) {
        *ring = link->previous = link->next = link;
        return;
    }
    link->previous = first->previous;
    link->next = first;
    first->previous->next = link;
    first->previous = link;
}

static inline void ring_remove(struct link **ring, struct link *link) {
    if (*ring == link) *ring = link->next == link ? NULL : link->next;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = NULL;
}

/* For a link that notes in `*where` which list it is on. Either that or `ring` may be NULL, for none. */
static inline void ring_move(struct link ***where, struct link **ring, struct link *link) {
    if (*where) ring_remove(*where, link);
    *where = ring;
    if (ring) ring_append(ring, link);
}

static inline struct link *ring_shift(struct link **ring) {
    struct link *first = *ring;
    if (first) ring_remove(ring, first);
    return first;
}

/* Each gives NULL past the end. */
static inline struct link *ring_last(struct link *ring) { return ring ? ring->previous : NULL; }
static inline struct link *ring_after(struct link *ring, struct link *link) {
    return link->next == ring ? NULL : link->next;
}
static inline struct link *ring_before(struct link *ring, struct link *link) {
    return link == ring ? NULL : link->previous;
}

#endif
