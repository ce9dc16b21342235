/* A node in this process, as an endpoint for its sole client.
 * Threads: one at a time. */
#ifndef STEMMA_HOST_LOCAL_H
#define STEMMA_HOST_LOCAL_H

#include "host/endpoint.h"

struct local {
    struct endpoint endpoint;
    struct node *node;
    bool settles;
};

/* Nothing runs until node_start. */
int local_open(struct local *local, const struct settings *settings, struct listener listener,
               struct error *error);

/* Starts it. From then on, if time is virtual, it settles after each operation: all that can happen without
 * the clock moving has happened, and is stored. */
int local_start_settling(struct local *local, struct error *error);

/* The clock goes on while the node is down after a crash. */
int64_t local_now_ms(const struct local *local);
/* Lets everything happen that is due by then. */
int local_run_until(struct local *local, int64_t time_ms, struct error *error);
int local_set_clock(struct local *local, int64_t time_ms, struct error *error);
/* Crashes, and recovers. `options` is a map: {downtime, workers, verify_replay, limits}, or nil. */
int local_restart(struct local *local, const msgpack_object *options, struct error *error);

#endif
