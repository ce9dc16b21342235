#include "core/place.h"

#include "base/hash.h"

enum { FIRST_BUCKETS = 1024 };

void places_open(struct places *places) {
    *places = (struct places){memory_zeroed(FIRST_BUCKETS * sizeof(void *)), FIRST_BUCKETS - 1, 0};
}

void places_close(struct places *places) { free(places->buckets); }

static struct place *lookup(const struct places *places, struct bytes path, uint64_t hash) {
    struct place *place = places->buckets[hash & places->mask];
    while (place && (place->hash != hash || !bytes_equal(place_path(place), path))) place = place->next;
    return place;
}

struct place *place_find(const struct places *places, struct bytes path) {
    return lookup(places, path, hash_bytes(path));
}

static void grow(struct places *places) {
    size_t mask = places->mask * 2 + 1;
    struct place **buckets = memory_zeroed((mask + 1) * sizeof(void *));
    for (size_t i = 0; i <= places->mask; i++) {
        for (struct place *place = places->buckets[i], *next; place; place = next) {
            next = place->next;
            place->next = buckets[place->hash & mask];
            buckets[place->hash & mask] = place;
        }
    }
    free(places->buckets);
    places->buckets = buckets;
    places->mask = mask;
}

struct place *place_get(struct places *places, struct bytes path) {
    uint64_t hash = hash_bytes(path);
    struct place *place = lookup(places, path, hash);
    if (place) return place_hold(place);
    if (++places->count > places->mask) grow(places);
    struct place **bucket = &places->buckets[hash & places->mask];
    place = memory_alloc(sizeof *place + path.size);
    *place = (struct place){.next = *bucket, .hash = hash, .holders = 1, .size = (uint16_t)path.size};
    memcpy(place->text, path.data, path.size);
    return *bucket = place;
}

void place_forget(struct places *places, struct place *place) {
    struct place **at = &places->buckets[place->hash & places->mask];
    while (*at != place) at = &(*at)->next;
    *at = place->next;
    places->count--;
    free(place);
}
