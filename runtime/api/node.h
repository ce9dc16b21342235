/* What operations act on: an engine, its store and its recent logs.
 * Threads: any may operate; opening, crashing, restarting and closing are for one at a time, alone. */
#ifndef STEMMA_API_NODE_H
#define STEMMA_API_NODE_H

#include "api/chronicle.h"
#include "api/settings.h"
#include "api/upgrader.h"
#include "effects/stand_in.h"
#include "engine/engine.h"

/* Hears each notice, with its packed log entry, on the engine's store thread or another. */
struct listener {
    void (*hear)(void *context, const struct notice *notice, struct bytes entry);
    void *context;
};

struct node {
    struct settings settings; /* After a crash, `now_ms` is the virtual clock. */
    const struct behaviour *behaviour;
    struct store *store;
    struct engine *engine;   /* NULL after a crash. */
    struct effects *effects; /* It lasts as long as the engine. */
    const struct built_in *built_ins[8];
    struct stand_in stand_in;  /* May be set between operations of a sole client. */
    struct logs logs, changes; /* The second are for `watch`. */
    struct chronicle all_logs, all_changes;
    struct watchlist watchlist;
    struct listener listener;
    struct tokens *tokens;
    struct metrics *metrics;
    /* With the setting `nodes`, the first stands for all: it opens, starts, crashes and closes the others. */
    struct node *first, *next;
    struct fleet fleet;
    uint64_t last_run;
    struct buffer terms;
    bool started;
    atomic_bool stopping; /* Long operations give up. Anyone may set it. */
    pthread_mutex_t key_locks[64];

    pthread_mutex_t lock; /* Over the rest. */
    struct error failure, interruption;
    bool *waiting;
    struct upgrader upgrader;
};

/* Recovers the store. Nothing runs until node_start, so a deploy can come first. */
int node_open(const struct settings *settings, const struct behaviour *behaviour, struct listener listener,
              struct node **opened, struct error *error);
void node_start(struct node *node);
void node_close(struct node *node);

/* Adds an entry to the logs, and tells the listener. */
void node_log(struct node *node, const struct notice *notice);
/* The store's error, once it has failed. */
int node_check_store(struct node *node, struct error *error);

/* Drops all that is not stored. */
void node_crash(struct node *node);
/* After a crash: recovers under the node's present settings, and starts. */
int node_recover(struct node *node, struct error *error);
/* `unavailable` after a crash. */
int node_check_up(const struct node *node, struct error *error);

/* For the files of the node. `folder` may be NULL. */
int node_open_store(struct node *node, const char *folder, struct error *error);
void node_close_store(struct node *node);

/* The rest is for a node's sole client, which runs the clock if time is virtual. */

/* Like engine_wait. It fails if the store has, or once interrupted; `*stuck` is whether it ended with
 * neither that nor `done`. */
int node_wait(struct node *node, bool *done, int64_t until_ms, bool *stuck, struct error *error);
/* From any thread or a listener: makes node_wait fail with this error, until node_carry_on. */
void node_interrupt(struct node *node, const struct error *reason);
void node_carry_on(struct node *node);

#endif
