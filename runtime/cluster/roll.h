/* The members as one node has seen them, and what follows: who is dead, and who should have what. Nodes that
 * have seen the same members come to the same shares, and the store keeps any others from doing harm. */
#ifndef STEMMA_CLUSTER_ROLL_H
#define STEMMA_CLUSTER_ROLL_H

#include "store/commons.h"

enum {
    ROLL_PERIOD_MS = 500,     /* Of a member's beats, and of its looks at the others'. */
    ROLL_LEASE_MS = 5000,     /* The silence after which a member is buried, */
    ROLL_UNPLUGGED_MS = 2500, /* or this, if the database has seen it go. */
};

struct roll_entry {
    struct member member; /* It owns its bytes. */
    int64_t silent_ms;    /* For how long the reader has seen no beat. */
};

/* Zeroed, it is empty. */
struct roll {
    struct roll_entry *entries;
    size_t count;
    uint64_t stamp;
    int64_t read_ms; /* By a steady clock. */
};

/* `roll` must be empty. */
int roll_read(struct roll *roll, struct commons *commons, struct error *error);
/* Carries the silences over. Only time in which the reader itself was awake and connected counts. */
void roll_follow(struct roll *roll, const struct roll *before, int64_t steady_ms);
/* False only if what has changed among the members accounts for every rise of the stamp since `before`. */
bool roll_hides_changes(const struct roll *roll, const struct roll *before);
void roll_forgive(struct roll *roll);
void roll_free(struct roll *roll);

const struct roll_entry *roll_find(const struct roll *roll, uint64_t run);
const struct roll_entry *roll_named(const struct roll *roll, struct bytes name);
bool roll_is_dead(const struct roll_entry *entry);
struct partitions roll_unleased(const struct roll *roll);
/* If all are draining, each keeps what it has, and takes what nobody has. */
struct partitions roll_share(const struct roll *roll, uint64_t run);
/* Terms are lines. `refused` unless these have each line that all connected members have, so that a rolling
 * restart can add one. */
int roll_check_terms(const struct roll *roll, struct bytes terms, struct error *error);
/* A connected member whose terms do not have the line, or NULL. */
const struct roll_entry *roll_lacking(const struct roll *roll, struct bytes line);

#endif
