/* A roll-up is a set of whole amounts under keys, so that roll-ups add and subtract exactly, in any order:
 * a sum is kept as 32-bit digits of a very wide fixed-point number, and a minimum and maximum as a count of
 * each candidate. A key is a group, the size of a name, the name, a part, and that part's detail. All stored.
 */
#ifndef STEMMA_CORE_MONITOR_ROLLUP_H
#define STEMMA_CORE_MONITOR_ROLLUP_H

#include "base/limits.h"
#include "base/tree.h"

enum rollup_group {
    GROUP_COUNTS = 'c',
    GROUP_INSTANCES = 'i', /* By process. The detail of PART_NUMBER is the version and the status. */
    GROUP_VALUES = 'v',
    GROUP_VARIETY = 'z', /* A tally's own: how many names or strings it has. */
};

enum rollup_part {
    PART_DIGIT = 'd', /* Detail: which. */
    PART_EXTREME = 'e',
    PART_FLOATS = 'f', /* How many of the numbers are not integers. */
    PART_NUMBER = 'n',
    PART_STRING = 's',
};

enum {
    ROLLUP_DIGITS = 72,
    ROLLUP_UNIT_DIGIT = 36,
    ROLLUP_REPORT_NAMES = 100,
    ROLLUP_VARIETY =
        1000, /* Of names in a group, and of strings under a name. The rest count as "(other)". */
};
#define ROLLUP_OTHER BYTES("(other)")

struct rollup_key {
    size_t size;
    char text[3 + 2 * LIMITS_NAME_BYTES];
};
struct bytes rollup_key(struct rollup_key *key, enum rollup_group group, struct bytes name, int part,
                        struct bytes detail);

static inline struct bytes rollup_name(struct bytes key) {
    return (struct bytes){key.data + 2, (unsigned char)key.data[1]};
}
/* The group and the name. */
static inline struct bytes rollup_subject(struct bytes key) {
    return (struct bytes){key.data, 2 + rollup_name(key).size};
}
static inline int rollup_part(struct bytes key) { return key.data[rollup_subject(key).size]; }
static inline struct bytes rollup_detail(struct bytes key) {
    size_t head = rollup_subject(key).size + 1;
    return (struct bytes){key.data + head, key.size - head};
}

struct rollup_entry {
    struct bytes key; /* Only once it is settled. */
    size_t offset;
    int64_t amount;
};

/* Zeroed, it is empty. */
struct rollup {
    struct buffer keys, entries;
};
static inline struct rollup_entry *rollup_entries(const struct rollup *rollup) {
    return (struct rollup_entry *)(void *)rollup->entries.data;
}
static inline size_t rollup_count(const struct rollup *rollup) {
    return rollup->entries.size / sizeof(struct rollup_entry);
}
void rollup_empty(struct rollup *rollup);
void rollup_free(struct rollup *rollup);

void rollup_add(struct rollup *rollup, struct bytes key, int64_t amount);
void rollup_add_packed(struct rollup *rollup, struct bytes packed, int sign);
void rollup_add_instance(struct rollup *rollup, struct bytes process, uint32_t version, unsigned status,
                         int sign);
/* `number` is a finite one, here and below. This adds it to a sum that `terms` numbers went into. */
void rollup_add_sum(struct rollup *rollup, enum rollup_group group, struct bytes name,
                    const msgpack_object *number, int64_t terms);
void rollup_add_extreme(struct rollup *rollup, struct bytes name, const msgpack_object *number);
msgpack_object rollup_read_extreme(struct bytes key);

/* Puts the keys in order, each once and none with no amount. */
void rollup_settle(struct rollup *rollup);
/* After that: keeps one least and one greatest candidate of each name. */
void rollup_collapse(struct rollup *rollup);
void rollup_drop_group(struct rollup *rollup, enum rollup_group group);
void rollup_pack(const struct rollup *rollup, struct buffer *out);

/* summary.c: the forms that users see. */

/* Appends a settled and collapsed one as a summary. */
void summary_pack(const struct rollup *rollup, struct buffer *out);
/* Adds the `values` of a summary, or a report. */
int summary_add_values(struct rollup *rollup, const msgpack_object *values, struct error *error);
int summary_add_counts(struct rollup *rollup, const msgpack_object *counts, struct error *error);

#endif
