/* One connection, made when it is needed. Statements are queued, and those up to a sync are one transaction
 * and one round trip, so a node that freezes leaves no lock behind. No wait is without a deadline.
 * The first trouble sticks and ends the connection. From then on nothing runs or yields a row, so callers go
 * straight on, and look once, at the end.
 * Threads: the one between pg_enter and pg_leave. */
#ifndef STEMMA_STORE_POSTGRESQL_SESSION_H
#define STEMMA_STORE_POSTGRESQL_SESSION_H

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>

#include "store/postgresql/values.h"

/* What a store's sessions share. */
struct pg_site {
    char *url;
    char *name;           /* For messages: it has no password. */
    _Atomic uint64_t run; /* 0 until it joins. */
    atomic_bool abandoned, closing;
};
/* Close it also if it has failed. */
int pg_site_open(struct pg_site *site, const char *url, struct error *error);
void pg_site_close(struct pg_site *site);

enum pg_trouble {
    PG_FINE,
    PG_AWAY, /* May pass. What was sent may have taken effect, or may yet. */
    PG_BURIED,
    PG_OVERTAKEN, /* Another has done it first. */
    PG_BROKEN,
};
/* Each is an SQL expression that ends the transaction with that trouble, unless the condition holds. */
#define PG_OR_BURIED(condition) "insist(" condition ", 'ST001')"
#define PG_OR_OVERTAKEN(condition) "insist(" condition ", 'ST002')"
/* The name of a member's sessions, and of the channel that wakes it. */
#define PG_NAME_OF(run) "'stemma_' || to_hex(" run ")"

enum pg_manner {
    PG_PROMPT,    /* Its calls fail while the database is away. */
    PG_LISTENING, /* The same, and it hears when this member is woken. */
    PG_PATIENT,   /* Its calls try again until they are abandoned. */
};

struct pg_session {
    struct pg_site *site;
    enum pg_manner manner;
    pthread_mutex_t lock;
    PGconn *handle;
    GHashTable *prepared;
    uint64_t run;    /* That the connection is named for. */
    unsigned unread; /* Syncs whose answers are still to come. */
    int patience_ms; /* How long the server may be silent. */
    PGresult *result;
    enum pg_trouble trouble;
    bool timed_out;
    int64_t troubled_us;
    struct error failure;
};

void pg_session_init(struct pg_session *session, struct pg_site *site, enum pg_manner manner);
void pg_session_free(struct pg_session *session);

void pg_enter(struct pg_session *session);
/* Returns the code of the trouble, if there was any. */
int pg_leave(struct pg_session *session, struct error *error);
/* Forgets the trouble, and connects if need be. */
void pg_resume(struct pg_session *session);
/* For `do ... while`: true, after a pause, if the database was away and is worth waiting for. */
bool pg_again(struct pg_session *session);
__attribute__((format(printf, 3, 4))) void pg_fail(struct pg_session *session, enum pg_trouble trouble,
                                                   const char *format, ...);
void pg_fail_buried(struct pg_session *session);

/* `sql` is a literal: statements are prepared once, and known by its address. Values end with a zeroed one.
 */
void pg_queue(struct pg_session *session, const char *sql, const struct pg_value *values);
#define PG_QUEUE(session, sql, ...) pg_queue(session, sql, (struct pg_value[]){__VA_ARGS__, {0}})
/* Gives the rows of the last statement, which last until the next sync. */
struct pg_rows pg_sync(struct pg_session *session);
/* The same, and then wakes these members, and the holders of these partitions, without waiting for that.
 * NULL is all members. */
struct pg_rows pg_sync_and_wake(struct pg_session *session, struct pg_array *runs,
                                struct partitions partitions);
#define PG_ASK(session, ...) (PG_QUEUE(session, __VA_ARGS__), pg_sync(session))
/* Whether a listening session has been woken since the last call, or has lost its connection. Never waits. */
bool pg_hear(struct pg_session *session);

#endif
