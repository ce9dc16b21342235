/* `upgrade = "auto"`: after a deploy or rollback, moves instances to each current version that asks for it.
 * A note in the store says for which version that was seen through, so a start takes up what a crash cut
 * short. It has a thread of its own while there is work.
 * Threads: any; stopping is for one alone. */
#ifndef STEMMA_API_UPGRADER_H
#define STEMMA_API_UPGRADER_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

struct node;

enum upgrader_scope {
    UPGRADER_UNFINISHED, /* What has not been seen through. */
    UPGRADER_ALL,        /* Also what stayed before. */
};

/* Zeroed, it is idle. The node's lock is over it. */
struct upgrader {
    pthread_t thread;
    bool joinable, working;
    enum upgrader_scope scope;
    atomic_bool wanted; /* Another round, for which the one under way gives up. */
};

/* With `wait` it works on the calling thread. */
void upgrader_run(struct node *node, enum upgrader_scope scope, bool wait);
/* Waits for its thread to finish, or if the node is `stopping`, to give up. */
void upgrader_stop(struct node *node);

#endif
