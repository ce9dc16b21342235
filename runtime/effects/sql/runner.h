/* What the files behind pool.h share.
 *
 * An attempt commits with a marker: a row under its key in its first database, the decider. Only once that
 * row is inserted do the others prepare, and the decider commit. So whoever inserts the same key later waits
 * for the verdict, and learns it.
 *
 * In a cluster, the node that had an attempt may only be frozen, and insert its marker later. So there each
 * transaction is named after its node and key, and is ended by that name before anyone asks about it. */
#ifndef STEMMA_EFFECTS_SQL_RUNNER_H
#define STEMMA_EFFECTS_SQL_RUNNER_H

#include <glib.h>

#include "effects/sql/driver.h"
#include "effects/sql/pool.h"

struct database {
    const char *name, *url;
    const struct driver *driver;
    /* Under the pool's lock. */
    struct link *waiting; /* Sessions. */
    struct link *idle;    /* Runners, by their `rest`. */
    unsigned runner_count;
    struct runner *janitor;
    GPtrArray *unmarks;   /* Errands. */
    struct buffer buried; /* The runs of nodes whose transactions are yet to be ended. */
    int64_t unmark_due_us, sweep_due_us;
};

struct pool {
    const struct effects *effects;
    struct database *databases; /* The last stands for any that has no name in the config. */
    size_t count;
    pthread_mutex_t lock;
    pthread_cond_t tidied;
    GHashTable *sessions; /* By key. */
    GPtrArray *runners;
    bool stopping;
};

/* A runner's way to one database. */
struct line {
    struct connection *connection;
    char identity[64]; /* Of its table of markers, in all the world; empty until it is needed. */
    bool in_transaction;
};

struct runner {
    struct pool *pool;
    struct database *database;
    struct link rest;
    bool takes_sessions; /* A PostgreSQL janitor does not: they may all be waiting for what it sweeps up. */
    pthread_t thread;
    pthread_cond_t wake;
    atomic_bool interrupted;
    struct line *lines; /* One for each database. */
    GPtrArray *others; /* The databases of its transaction beside its own, in the order of their first use. */
    struct trouble trouble;
    const struct database *troubled;
};

/* runner.c. Each that gives a flag leaves its trouble in the runner. */
struct database *pool_find(const struct pool *pool, struct bytes name);
static inline struct line *runner_line(const struct runner *runner, const struct database *database) {
    return &runner->lines[database - runner->pool->databases];
}
/* Outside a transaction, both connect if they have to, and again if the connection proves to be dead. */
bool runner_command(struct runner *runner, const struct database *database, const char *text);
bool runner_run(struct runner *runner, const struct database *database, struct statement *statement);
/* `key` is that of the attempt, or NULL for a transaction of our own. */
bool runner_begin(struct runner *runner, const struct database *database, enum isolation isolation,
                  const char *key);
/* Ends the open transactions of this node, or if `run` is 0 those under this key. */
bool runner_oust(struct runner *runner, const struct database *database, uint64_t run, const char *key);
/* With "commit" or the like. */
bool runner_end(struct runner *runner, const struct database *database, const char *text);
void runner_hang_up(struct runner *runner, const struct database *database);
/* Keeps the trouble that it had. */
void runner_roll_back(struct runner *runner, const struct database *database);
/* Gives rows that the caller frees, like the buffer that they are in, whatever comes of it. */
bool runner_query(struct runner *runner, const struct database *database, const char *text,
                  struct bytes parameter, struct buffer *packed, struct tree *rows);

/* session.c: does one errand of an attempt, and fills in its answer. False if no more are to come. */
bool session_serve(struct runner *runner, const struct envelope *errand, struct envelope *answer,
                   struct buffer *value);

/* commit.c */
enum verdict { VERDICT_ABORTED, VERDICT_COMMITTED, VERDICT_UNKNOWN };
enum verdict commit_attempt(struct runner *runner, const char *key, struct bytes record);
/* Appends the record of one that has committed. It leaves nothing of the attempt prepared where it can reach.
 */
enum verdict commit_settle(struct runner *runner, const char *key, struct buffer *record);
/* Settles what has been left prepared in this database: of one attempt, or with an empty key of any. */
void commit_sweep(struct runner *runner, const struct database *database, const char *key);
/* `keys` are quoted, with commas between them. */
bool commit_unmark(struct runner *runner, const char *keys);

#endif
