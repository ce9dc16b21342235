/* Hashes that are stored, so they never change. None is cryptographic. */
#ifndef STEMMA_BASE_HASH_H
#define STEMMA_BASE_HASH_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/buffer.h"

static inline uint64_t hash_bytes(struct bytes bytes) { return XXH3_64bits(bytes.data, bytes.size); }

/* Folds a number into a hash; the order matters. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t number) {
    uint64_t mixed = (hash ^ (hash >> 29)) * 0xbf58476d1ce4e5b9U + number + 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 32)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31);
}

#endif
