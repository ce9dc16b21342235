/* A connection's TLS. While a handshake waits for the client, libmicrohttpd tries it again without a pause,
 * so we read for it, and keep the connection suspended until there is more. */
#include <errno.h>
#include <sys/socket.h>

#include "api/http/parts.h"

static const char ONLY_TLS[] =
    "HTTP/1.1 426 Upgrade Required\r\nUpgrade: TLS/1.2, HTTP/1.1\r\nConnection: upgrade, close\r\n"
    "Content-Type: application/json\r\n\r\n"
    "{\"error\":{\"code\":\"refused\",\"message\":\"this port takes only TLS: use https://\"}}";

struct pause {
    uv_poll_t poll;
    struct link link;
    struct connection *connection;
};

static void on_closed(uv_handle_t *handle) { free(CONTAINER_OF(handle, struct pause, poll)); }

static void go_on(struct pause *pause) {
    struct server *server = pause->connection->server;
    ring_remove(&server->paused, &pause->link);
    uv_close((uv_handle_t *)&pause->poll, on_closed);
    MHD_resume_connection(pause->connection->handle);
    server->due = true;
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    go_on(CONTAINER_OF(poll, struct pause, poll));
}

static void await_more(struct connection *connection) {
    struct pause *pause = memory_zeroed(sizeof *pause);
    pause->connection = connection;
    if (uv_poll_init(connection->server->loop, &pause->poll, connection->socket)) memory_exhausted();
    uv_poll_start(&pause->poll, UV_READABLE, on_readable);
    ring_append(&connection->server->paused, &pause->link);
    MHD_suspend_connection(connection->handle);
}

static ssize_t pull(void *context, void *room, size_t size) {
    struct connection *connection = context;
    if (connection->handshake == HANDSHAKE_OVER) return recv(connection->socket, room, size, 0);
    ssize_t got = connection->server->stop_ms ? 0 : recv(connection->socket, room, size, 0);
    if (got < 0 && errno == EAGAIN) {
        await_more(connection);
        errno = EAGAIN;
    }
    if (got <= 0 || connection->handshake == HANDSHAKE_BEGUN) return got;
    connection->handshake = HANDSHAKE_BEGUN;
    if (identity_is_asked_for(*(const char *)room)) return got;
    send(connection->socket, ONLY_TLS, sizeof ONLY_TLS - 1, MSG_NOSIGNAL);
    linger_begin(connection->server, connection->socket);
    return 0;
}

static int on_finished(gnutls_session_t session, unsigned type, unsigned when, unsigned is_incoming,
                       const gnutls_datum_t *message) {
    (void)type, (void)when, (void)message;
    if (is_incoming) ((struct connection *)gnutls_transport_get_ptr(session))->handshake = HANDSHAKE_OVER;
    return 0;
}

void handshake_begin(struct connection *connection) {
    gnutls_session_t session =
        MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    connection->identity = identity_present(*connection->server->options.tls, session);
    gnutls_transport_ptr_t reader, writer;
    gnutls_transport_get_ptr2(session, &reader, &writer);
    gnutls_transport_set_ptr2(session, connection, writer);
    gnutls_transport_set_pull_function(session, pull);
    gnutls_handshake_set_timeout(session, 0); /* The connection has a deadline. */
    gnutls_handshake_set_hook_function(session, GNUTLS_HANDSHAKE_FINISHED, GNUTLS_HOOK_POST, on_finished);
}

void handshake_stop(struct server *server) {
    while (server->paused) go_on(CONTAINER_OF(server->paused, struct pause, link));
}

/* NOLINTBEGIN(readability-non-const-parameter): GnuTLS fixes the signature. */
int handshake_no_certificate(gnutls_session_t session, const gnutls_datum_t *names, int name_count,
                             const gnutls_pk_algorithm_t *algorithms, int algorithm_count,
                             gnutls_pcert_st **chain, unsigned *length, gnutls_privkey_t *key) {
    (void)session, (void)names, (void)name_count, (void)algorithms, (void)algorithm_count;
    (void)chain, (void)length, (void)key;
    return -1;
}
/* NOLINTEND(readability-non-const-parameter) */
