/* What the files of the server share. server.c drives libmicrohttpd, connection.c decides who may stay,
 * request.c reads a request and sends its reply, and work.c gets that reply.
 * Threads: the loop's, but for a request that is STAGE_WORKING, which is its worker's. */
#ifndef STEMMA_API_HTTP_PARTS_H
#define STEMMA_API_HTTP_PARTS_H

#include <gnutls/abstract.h>
#include <microhttpd.h>

#include "api/http/page.h"
#include "api/http/route.h"
#include "api/http/server.h"
#include "api/tls/identity.h"
#include "base/ring.h"

enum {
    SMALL_BYTES = 16 << 10, /* Each connection may hold this much, outside the budget. */
    HEAVY_BYTES = 64 << 10, /* More would hold up the loop while it is converted. */
};

enum stage { STAGE_IDLE, STAGE_READING, STAGE_WORKING, STAGE_SENDING };
enum handshake { HANDSHAKE_AWAITED, HANDSHAKE_BEGUN, HANDSHAKE_OVER };

/* Its text points into libmicrohttpd's memory, which lasts until the request is over. */
struct request {
    const char *method, *path;
    uint64_t began_ms;
    const struct page *page;
    struct caller caller;
    bool is_msgpack;
    enum reply_format format;
    size_t most_bytes, received;
    size_t charged; /* To the server's budget. */
    bool refused;   /* The reply is ready, and the body is of no interest. */
    bool cut_short; /* The reply goes out while the client may still be sending. */

    unsigned outstanding; /* Of the answer and the pool's return, which come in either order. */
    bool pooled, heavy, withdrawn;
    uint64_t ticket;
    uint64_t working_since_ns;
};

struct connection {
    struct server *server;
    struct MHD_Connection *handle;
    int socket;
    struct identity *identity; /* With TLS, as is the next. */
    enum handshake handshake;
    enum stage stage;
    bool known, dropped; /* It has shown a token; it is being closed. */
    uint64_t deadline_ms;
    struct link link, **ring;

    struct request request;
    struct route route;
    struct buffer body, answer;
    bool ok; /* Of the answer, and like it written by whichever thread has that. */
    struct reply reply;
    uv_work_t work;
    struct link queued;               /* Among the heavy. */
    struct connection *next_answered; /* Under the server's lock. */
};

struct server {
    uv_loop_t *loop;
    struct node *node;
    struct server_options options;
    struct MHD_Daemon *daemon;
    uv_poll_t poll;
    uv_check_t check;
    uv_idle_t idle;
    uv_timer_t timer;
    uv_async_t async;
    bool due; /* The daemon is to run before the loop sleeps. */

    /* Each connection is in one of these, longest there first. */
    struct link *strangers, *resting, *working;
    size_t connection_count, working_count, active_count;
    size_t held_bytes, most_held_bytes;
    struct link *lingering, *heavy, *paused;
    size_t lingering_count;
    uint64_t stop_ms; /* When requests under way are withdrawn; 0 until a stop. */

    pthread_mutex_t lock;
    struct connection *answered; /* Newest first. */
};

void connection_notice(void *server, struct MHD_Connection *handle, void **context,
                       enum MHD_ConnectionNotificationCode code);
void connection_enter(struct connection *connection, enum stage stage);
/* Moves the deadline on, as far as this many bytes deserve. */
void connection_credit(struct connection *connection, size_t bytes);
/* Whether one more may wait, and still leave room for those who do not. */
bool connection_may_wait(const struct server *server);
/* Drops those past their deadline, and withdraws the requests of those that have gone, or with `all`, all. */
void connection_sweep(struct server *server, bool all);

/* handshake.c, for a server with TLS. */
void handshake_begin(struct connection *connection);
/* Wakes those that wait for their clients, and which now fail. */
void handshake_stop(struct server *server);
/* The daemon does not start without, although each connection is given its certificate. */
gnutls_certificate_retrieve_function2 handshake_no_certificate;

/* Reads and discards for a while what a client still sends to a connection that is closing. */
void linger_begin(struct server *server, int socket);
void linger_sweep(struct server *server, bool all);

enum MHD_Result request_handle(void *server, struct MHD_Connection *handle, const char *path,
                               const char *method, const char *version, const char *data, size_t *size,
                               void **context);
void request_end(void *server, struct MHD_Connection *handle, void **context,
                 enum MHD_RequestTerminationCode code);
/* Makes it what the request holds of the budget. False, changing nothing, if there is no room. */
bool request_charge(struct connection *connection, size_t bytes);

/* True if the reply is ready. Otherwise the connection is suspended until it is. */
bool work_begin(struct connection *connection);
void work_collect(uv_async_t *async);

#endif
