/* Who may stay connected. A slow client runs into a deadline, and when all places are taken the newcomer gets
 * that of whoever has done nothing for longest, so a flood shuts nobody out. */
#include <glib.h>
#include <poll.h>
#include <sys/socket.h>

#include "api/http/parts.h"

enum { LEAST_BYTES_A_MS = 16 };

static struct connection *connection_at(struct link *link) {
    return CONTAINER_OF(link, struct connection, link);
}

static void move_to(struct connection *connection, struct link **ring) {
    ring_move(&connection->ring, ring, &connection->link);
}

void connection_enter(struct connection *connection, enum stage stage) {
    struct server *server = connection->server;
    server->working_count += (size_t)(stage == STAGE_WORKING) - (connection->stage == STAGE_WORKING);
    server->active_count += (size_t)(stage != STAGE_IDLE) - (connection->stage != STAGE_IDLE);
    connection->stage = stage;
    bool rests = stage == STAGE_IDLE && connection->known;
    connection->deadline_ms = uv_now(server->loop) + (uint64_t)(rests ? server->options.idle_timeout_ms
                                                                      : server->options.client_timeout_ms);
    if (stage == STAGE_SENDING) connection->deadline_ms += connection->reply.body.size / LEAST_BYTES_A_MS;
    move_to(connection, stage == STAGE_WORKING ? &server->working
                        : connection->dropped  ? NULL
                        : connection->known    ? &server->resting
                                               : &server->strangers);
}

void connection_credit(struct connection *connection, size_t bytes) {
    struct server *server = connection->server;
    connection->deadline_ms = MIN(connection->deadline_ms + bytes / LEAST_BYTES_A_MS,
                                  uv_now(server->loop) + (uint64_t)server->options.client_timeout_ms);
}

bool connection_may_wait(const struct server *server) {
    return server->working_count < server->options.connections - server->options.connections / 10 - 1;
}

/* The library has no call to close one, but does so itself when it next looks at the socket. */
static void drop(struct connection *connection) {
    shutdown(connection->socket, SHUT_RDWR);
    connection->dropped = true;
    connection->server->connection_count--;
    move_to(connection, NULL);
}

/* A few strangers are only clients who have yet to speak; more are a flood. */
static void make_room(struct server *server) {
    size_t few = server->options.connections / 16, strangers = 0;
    for (struct link *link = server->strangers; link && strangers <= few;
         link = ring_after(server->strangers, link))
        strangers++;
    struct link *oldest = strangers > few || !server->resting ? server->strangers : server->resting;
    if (oldest) drop(connection_at(oldest));
}

static struct connection *admit(struct server *server, struct MHD_Connection *handle) {
    if (server->connection_count >= server->options.connections) make_room(server);
    struct connection *connection = memory_zeroed(sizeof *connection);
    connection->server = server;
    connection->handle = handle;
    connection->socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    server->connection_count++;
    if (server->options.tls) handshake_begin(connection);
    connection_enter(connection, STAGE_IDLE);
    return connection;
}

static void release(struct connection *connection) {
    connection_enter(connection, STAGE_IDLE);
    move_to(connection, NULL);
    connection->server->connection_count -= !connection->dropped;
    identity_release(connection->identity);
    buffer_free(&connection->route.arguments);
    buffer_free(&connection->body);
    buffer_free(&connection->answer);
    buffer_free(&connection->reply.body);
    free(connection);
}

void connection_notice(void *server, struct MHD_Connection *handle, void **context,
                       enum MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *context = admit(server, handle);
    else
        release(*context);
}

static void drop_overdue(struct link **ring, uint64_t now_ms) {
    for (struct link *link = *ring, *next; link; link = next) {
        next = ring_after(*ring, link);
        if (connection_at(link)->deadline_ms <= now_ms) drop(connection_at(link));
    }
}

/* The library does not watch a connection that is suspended. */
static void withdraw_gone(struct server *server, bool all) {
    struct pollfd *sockets = memory_alloc(server->working_count * sizeof *sockets), *socket = sockets;
    for (struct link *link = server->working; link; link = ring_after(server->working, link))
        *socket++ = (struct pollfd){.fd = connection_at(link)->socket, .events = POLLRDHUP};
    poll(sockets, server->working_count, 0);
    socket = sockets;
    for (struct link *link = server->working; link; link = ring_after(server->working, link), socket++) {
        struct request *request = &connection_at(link)->request;
        /* Some clients close their half at once, and still read the answer. */
        bool gone = socket->revents && uv_now(server->loop) - request->began_ms >= 1000;
        /* A bridge's poll would hold every stop up for as long as that may take. */
        const struct operation *operation = request->page ? NULL : connection_at(link)->route.operation;
        gone |= server->stop_ms && operation && operation->ask == ASK_EXCHANGE;
        if (!(gone || all) || request->pooled || request->withdrawn || !request->ticket) continue;
        request->withdrawn = true;
        engine_withdraw(server->node->engine, request->ticket);
    }
    free(sockets);
}

void connection_sweep(struct server *server, bool all) {
    drop_overdue(&server->strangers, uv_now(server->loop));
    drop_overdue(&server->resting, uv_now(server->loop));
    if (server->working) withdraw_gone(server, all);
}
