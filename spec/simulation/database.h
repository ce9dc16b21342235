/* The store, as each node reaches it: calls take time, fail, and are cut short on either side of their
 * effect. It stands in for both SQLite and PostgreSQL. */
#ifndef SIMULATION_DATABASE_H
#define SIMULATION_DATABASE_H

#include "disk.h"
#include "scheduler.h"
#include "store/commons.h"

enum { MOST_NODES = 8 };

/* Bugs, to show that they are caught. */
enum plant {
    PLANT_NONE,
    PLANT_EARLY_ANSWER, /* A commit returns before it is durable. */
    PLANT_OPEN_CUT,     /* The first worker's part of a commit becomes durable after the others'. */
    PLANT_NO_FENCE,     /* A buried member's commits get in. */
};

/* What befalls a node's next write, before or after that is durable. */
enum doom {
    DOOM_NONE,
    DOOM_CRASH_BEFORE,
    DOOM_CRASH_AFTER,
    DOOM_FAIL_BEFORE,
    DOOM_FAIL_AFTER,
    DOOM_FREEZE_BEFORE
};

extern struct database_setup {
    bool shared;
    enum plant plant;
    int64_t latency_us, skew_us;
    struct line {
        enum doom doom;
        int64_t cut_until_us;
        bool garbled; /* In sources that it reads, "STRIDE = 1" has become "STRIDE = 2". */
    } lines[MOST_NODES + 1];
} setup;

/* There are two: the main one, and one whose URL has "second" in it. Only the first has mail. */
struct database {
    struct disk disk;
    struct buffer versions, notes;
    uint64_t number; /* This and the next two are of the last commit, unless it is shared. */
    int64_t time_ms;
    struct buffer transit;
    struct buffer seats;
    uint64_t stamp;
};
extern struct database main_database;

struct connection {
    struct store store;
    struct database *database;
    struct commons commons;
    struct host *host;
    uint64_t run;
    bool abandoned, closed, woken, nudged, deceived;
    bool failed; /* As with SQLite, a write that fails is the end of a store that is not shared. */
};

static inline struct line *line_of(const struct connection *self) { return &setup.lines[self->host->number]; }

/* database.c. The way to the database or back: the first fails if that is away, and the second waits. */
int database_travel(struct connection *self, struct error *error);
int database_persist(struct connection *self, struct error *error);
/* Before and after the effect of a write. */
int database_meet_doom(struct connection *self, bool after, struct error *error);

/* members.c. These take no time, and without a shared store do what fits a node that is alone. */
void members_attach(struct connection *self);
/* `lost` once it is fenced. `leased` may be NULL. */
int members_check(struct connection *self, struct partitions *leased, struct error *error);
void members_keep_transit(struct connection *self, struct bytes transit);
void members_announce(struct database *database);
void members_wake(uint64_t run, struct partitions partitions);

/* parcels.c */
void parcels_post(const struct parcel *parcel);
void parcels_commit(const struct mail *mail);
void parcels_drop_for(uint64_t run);
/* Appends a struct parcel for each that `take` visits. */
void parcels_find(uint64_t run, struct partitions partitions, const struct receipt *known, size_t known_count,
                  size_t most_bytes, struct buffer *out);

/* shelves.c: versions and notes. */
void shelves_attach(struct store *store);

#endif
