/* The PostgreSQL store's parts, for one another. docs/store-format.md has the tables.
 * Rows are locked in this order: `folds`, `head`, `cuts`, and `parcels` by id. */
#ifndef STEMMA_STORE_POSTGRESQL_PARTS_H
#define STEMMA_STORE_POSTGRESQL_PARTS_H

#include "store/commons.h"
#include "store/postgresql/session.h"
#include "store/scan.h"

/* Stalled, or with faults. A query must repeat these words to use the index of such rows. */
#define PG_TROUBLED "(status = 2 OR faults > 0)"
/* A path may be too long for an index, which so has its stem, and a tag that tells long ones apart. */
#define PG_KEY "stem(path), tag(path), scope"
#define PG_KEY_IS(path, scope) "(" PG_KEY ") = (stem(" path "), tag(" path "), " scope ")"
#define PG_NOW_MS "(extract(epoch FROM clock_timestamp()) * 1000)::int8"
#define PG_IS_MEMBER(run) "EXISTS (SELECT FROM cuts WHERE run = " run " AND NOT fenced)"
#define PG_LEASES_OF(run) "(SELECT leased FROM members WHERE run = " run ")"
/* The first test spares a member that has nothing a scan of all rows. */
#define PG_IS_LEASED_BY(run)                                                                                 \
    PG_LEASES_OF(run) " <> " PG_NO_SET " AND get_bit(" PG_LEASES_OF(run) ", part) = 1"

/* A stretch of a member's log, which is folded in one transaction. Counted references keep it alive. */
struct pg_stretch {
    atomic_uint holders;
    struct overlay overlay;
    uint64_t last; /* The number of its last commit, or 0. */
    size_t bytes, commits;
    int64_t since_us;
};

enum pg_use {
    PG_FOR_STEPS, /* commit, load, due and source, which so take turns. */
    PG_FOR_UPKEEP,
    PG_FOR_BEATS,
    PG_FOR_MAIL,
    PG_FOR_MEMBERS,
    PG_FOR_CLIENTS,
    PG_USES
};

struct pg_store {
    struct store store;
    struct commons commons;
    struct pg_site site;
    struct pg_session sessions[PG_USES];

    /* Of the last commit, under the session for steps. */
    uint64_t number;
    struct buffer transit;

    /* Under the session for mail. */
    bool woken;
    uint64_t taken_as; /* The run at the last `take`. */
    int nudges;        /* An eventfd. */

    pthread_t upkeeper;
    pthread_mutex_t
        lock; /* For all below. Who has the session for steps may read the stretches without it. */
    pthread_cond_t work, progress;
    struct pg_stretch *filling, *folding; /* The second may be NULL, and no longer changes. */
    uint64_t folded, wanted;              /* Commit numbers. */
    bool sweep_due, vacuum_due;
    int64_t sweep_ms;
    struct error failure; /* Of a fold, for good. */
};

static inline struct pg_store *pg_of(struct store *store) {
    return CONTAINER_OF(store, struct pg_store, store);
}
static inline struct pg_store *pg_of_commons(struct commons *commons) {
    return CONTAINER_OF(commons, struct pg_store, commons);
}
static inline struct pg_session *pg_use(struct pg_store *self, enum pg_use use) {
    pg_enter(&self->sessions[use]);
    return &self->sessions[use];
}

/* schema.c: makes the tables, or checks their format. */
void pg_schema_open(struct pg_session *session);

/* fold.c */
struct pg_stretch *pg_stretch_new(void);
void pg_stretch_release(struct pg_stretch *stretch);
/* False if the rows are not whole. */
bool pg_stretch_add(struct pg_stretch *stretch, uint64_t number, struct bytes rows);
/* PG_OVERTAKEN unless the member's log is folded exactly up to `after`. */
void pg_fold(struct pg_session *session, uint64_t run, uint64_t after, const struct pg_stretch *stretch);
/* Folds all that a fenced member has left. */
void pg_fold_remains(struct pg_session *session, uint64_t run);
/* Deletes some of what has expired. True if there may be more. */
bool pg_sweep(struct pg_store *self, struct pg_session *session, int64_t now_ms);
void pg_vacuum(struct pg_session *session);

/* upkeep.c: the thread that folds, sweeps and vacuums. */
void pg_upkeep_start(struct pg_store *self);
void pg_upkeep_stop(struct pg_store *self);
/* Before a commit: waits while the log is at its bound. */
int pg_upkeep_admit(struct pg_store *self, struct error *error);
/* After it. */
void pg_upkeep_note(struct pg_store *self, const struct commit *commit);
int pg_flush(struct commons *commons, struct error *error);
int pg_tidy(struct store *store, int64_t now_ms, bool *more, struct error *error);

/* members.c: queues what begins a change that all must hear of, and ends one. */
void pg_change_begin(struct pg_session *session);
struct pg_rows pg_change_end(struct pg_session *session);

/* Each fills in its calls of store.h and commons.h. */
void pg_offer_catalog(struct store *store);
void pg_offer_reads(struct store *store);
void pg_offer_members(struct commons *commons);
void pg_offer_mail(struct store *store);

#endif
