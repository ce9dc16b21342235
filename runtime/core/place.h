/* Paths, held once on each worker, so that an address is a pointer and leads straight to its instance.
 * Only the one spelling of a valid path is ever held.
 * Ownership: counted. Threads: one worker; a path crosses to another as text. */
#ifndef STEMMA_CORE_PLACE_H
#define STEMMA_CORE_PLACE_H

#include "base/buffer.h"

struct place {
    struct place *next;
    uint64_t hash;
    struct instance *instances; /* Those resident here: one for each scope, so nearly always one. */
    struct future *child;       /* The parent's record of a live child at this path. */
    uint32_t holders;
    uint16_t size;
    char text[];
};

struct places {
    struct place **buckets;
    size_t mask, count;
};

void places_open(struct places *places);
void places_close(struct places *places);
/* Borrowed, or NULL. */
struct place *place_find(const struct places *places, struct bytes path);
/* Held for the caller. */
struct place *place_get(struct places *places, struct bytes path);
void place_forget(struct places *places, struct place *place);

/* These three take NULL, which stands for an outside client. */
static inline struct place *place_hold(struct place *place) {
    if (place) place->holders++;
    return place;
}
static inline void place_release(struct places *places, struct place *place) {
    if (place && --place->holders == 0) place_forget(places, place);
}
static inline struct bytes place_path(const struct place *place) {
    return place ? (struct bytes){place->text, place->size} : NO_BYTES;
}

#endif
