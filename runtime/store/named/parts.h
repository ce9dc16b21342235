/* One store over the main one and the named ones. Each row is in exactly one of them.
 *
 * A commit stays one write to the main store. Rows for a named store are in it as the body of an *outbox* row
 * for each partition, with a number that rises. They are then committed to that store, with a *mark* of that
 * number. Whoever takes a partition up compares the two, and so finishes a commit that was cut short. */
#ifndef STEMMA_STORE_NAMED_PARTS_H
#define STEMMA_STORE_NAMED_PARTS_H

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>

#include "store/commons.h"
#include "store/named/named.h"
#include "store/row.h"

#define NAMED_MARK_PATH "/.mark"

struct depot {
    struct store *store;
    uint64_t number;    /* Of its last commit. */
    struct buffer rows; /* For its next. */
    struct buffer outbox_path;
    uint64_t batches[STORE_PARTITIONS];
    struct partitions posted; /* Those held that have an outbox. */
    bool written, left;       /* Since the last tidy; by a row, in this commit. */
};

struct named {
    struct store store;
    struct commons commons;
    char *names[NAMED_MOST];
    struct depot *depots; /* The main one first. */
    size_t count;
    uint64_t run;
    _Atomic uint64_t stamp; /* The latest that the engine has seen. */
    atomic_bool abandoned;
    struct lookout *lookout;

    pthread_mutex_t turn; /* For the depots and all below. */
    struct partitions held, giving;
    uint64_t held_stamp;
    struct buffer transit;
    int64_t time_ms;
};

static inline struct named *named_of(struct store *store) { return CONTAINER_OF(store, struct named, store); }
static inline struct store *named_main(struct store *store) { return named_of(store)->depots->store; }
static inline const char *named_name(const struct named *self, const struct depot *depot) {
    return self->names[depot - self->depots - 1];
}
/* NOLINTBEGIN(bugprone-macro-parentheses): they declare a variable. */
#define EACH_DEPOT(depot, self)                                                                              \
    for (struct depot *depot = (self)->depots; depot < (self)->depots + (self)->count; depot++)
#define EACH_NAMED(depot, self)                                                                              \
    for (struct depot *depot = (self)->depots + 1; depot < (self)->depots + (self)->count; depot++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* outbox.c */
/* Commits the depots' rows. */
int named_write(struct named *self, uint64_t number, const struct mail *mail, struct error *error);
int named_catch_up(struct named *self, struct depot *depot, struct partitions partitions,
                   struct error *error);
/* Drops this node's outboxes for a store that is empty, which can then be left out of the config. */
int named_retire(struct named *self, struct depot *depot, struct error *error);
/* `refused` if there is an outbox for a store that this node lacks. */
int named_check_outboxes(struct named *self, struct error *error);

/* tenure.c */
int named_join(struct named *self, const struct member *member, struct error *error);
/* Takes the turn, whatever comes of it, and takes up the partitions that have been leased since. */
int named_enter(struct named *self, struct error *error);
int named_leave(struct named *self, int rc);
/* In each named store that has commons. */
int named_beat(struct named *self, struct error *error);
void named_offer_commons(struct commons *commons);

/* lookout.c */
void named_start_lookout(struct named *self);
void named_stop_lookout(struct named *self);

/* route.c */
int named_commit(struct store *store, const struct commit *commit, struct error *error);

/* read.c */
void named_offer_reads(struct store *store);

#endif
