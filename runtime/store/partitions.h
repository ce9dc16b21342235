/* A set of partitions. */
#ifndef STEMMA_STORE_PARTITIONS_H
#define STEMMA_STORE_PARTITIONS_H

#include <stdbool.h>
#include <stdint.h>

enum { STORE_PARTITIONS = 256, PARTITION_WORDS = STORE_PARTITIONS / 64 };

struct partitions {
    uint64_t words[PARTITION_WORDS];
};

#define NO_PARTITIONS ((struct partitions){{0}})
#define ALL_PARTITIONS ((struct partitions){{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}})

static inline bool partitions_have(const struct partitions *set, uint32_t partition) {
    return set->words[partition / 64] >> partition % 64 & 1;
}

static inline void partitions_add(struct partitions *set, uint32_t partition) {
    set->words[partition / 64] |= 1ULL << partition % 64;
}

static inline struct partitions partitions_either(struct partitions a, struct partitions b) {
    for (int i = 0; i < PARTITION_WORDS; i++) a.words[i] |= b.words[i];
    return a;
}

static inline struct partitions partitions_without(struct partitions a, struct partitions b) {
    for (int i = 0; i < PARTITION_WORDS; i++) a.words[i] &= ~b.words[i];
    return a;
}

static inline struct partitions partitions_both(struct partitions a, struct partitions b) {
    return partitions_without(a, partitions_without(a, b));
}

static inline unsigned partitions_count(struct partitions set) {
    unsigned count = 0;
    for (int i = 0; i < PARTITION_WORDS; i++) count += (unsigned)__builtin_popcountll(set.words[i]);
    return count;
}

#endif
