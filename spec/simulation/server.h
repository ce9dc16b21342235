/* One life of a node, run as `stemma serve` would run it, with clients that call it in place of HTTP. */
#ifndef SIMULATION_SERVER_H
#define SIMULATION_SERVER_H

#include "api/operation.h"
#include "scheduler.h"

struct server {
    struct host host; /* It is dead once the server has stopped, in whatever way. */
    struct settings settings;
    struct node *node;
    bool listens, stops;
    unsigned running, unanswered; /* Operations that hold a thread, and all that are open. */
};

/* Every entry that any node has logged, packed back to back. */
extern struct buffer server_logs;
extern size_t server_log_count;
void server_log(struct bytes entry);

struct server *server_start(unsigned number, const struct settings *settings);
/* As by SIGTERM. It does not wait. */
void server_stop(struct server *server);
/* Like operation_perform. The error is `unavailable` if the server does not listen, or dies meanwhile. */
bool server_perform(struct server *server, const struct operation *operation, struct bytes key,
                    struct bytes arguments, struct buffer *out);

#endif
