/* A node's operations over HTTP, on a libuv loop. A request that waits holds no thread; operations that block
 * run on libuv's pool. Threads: the loop's. */
#ifndef STEMMA_API_HTTP_SERVER_H
#define STEMMA_API_HTTP_SERVER_H

#include <uv.h>

#include "api/node.h"

struct identity;
struct server;

struct server_options {
    struct bytes token;          /* It has every right. Borrowed for the server's life. */
    struct identity *const *tls; /* Where the present one is, for each new connection. NULL for no TLS. */
    size_t connections;
    int64_t client_timeout_ms; /* For a first request to begin, and for a body or an answer to move on. */
    int64_t idle_timeout_ms;   /* For the next request. */
    int64_t stop_timeout_ms;   /* For requests under way to finish. */
    /* If given, hears of each request once it is over. */
    void (*on_request)(void *context, const char *method, const char *path, unsigned status,
                       int64_t taken_ms);
    void *context;
};

/* Takes `socket`, which is listening. */
int server_open(uv_loop_t *loop, struct node *node, int socket, const struct server_options *options,
                struct server **opened, struct error *error);
/* Takes no new request, and answers `unavailable` to those that outlast the stop timeout. Then it leaves the
 * loop; free it once that has run out. */
void server_stop(struct server *server);
void server_free(struct server *server);

#endif
