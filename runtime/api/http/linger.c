/* Closing a socket with unread input resets it. A client that sends all of its body before it reads would
 * then get that reset instead of our refusal, so a copy of the socket stays open to take the rest. */
#include <fcntl.h>
#include <sys/socket.h>

#include "api/http/parts.h"

enum { MOST_LINGERING = 64, LINGER_MS = 5000 };

struct lingerer {
    uv_tcp_t stream;
    struct server *server;
    struct link link;
    uint64_t deadline_ms;
};

static void on_closed(uv_handle_t *handle) { free(CONTAINER_OF(handle, struct lingerer, stream)); }

static void end(struct lingerer *lingerer) {
    ring_remove(&lingerer->server->lingering, &lingerer->link);
    lingerer->server->lingering_count--;
    uv_close((uv_handle_t *)&lingerer->stream, on_closed);
}

static void lend_bin(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer) {
    static char bin[64 << 10];
    (void)handle;
    (void)wanted;
    *buffer = uv_buf_init(bin, sizeof bin);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    (void)buffer;
    if (size < 0) end(CONTAINER_OF(stream, struct lingerer, stream));
}

void linger_begin(struct server *server, int socket) {
    if (server->lingering_count == MOST_LINGERING)
        end(CONTAINER_OF(server->lingering, struct lingerer, link));
    int copy = fcntl(socket, F_DUPFD_CLOEXEC, 3);
    if (copy < 0) return;
    shutdown(copy, SHUT_WR);
    struct lingerer *lingerer = memory_alloc(sizeof *lingerer);
    *lingerer = (struct lingerer){.server = server, .deadline_ms = uv_now(server->loop) + LINGER_MS};
    ring_append(&server->lingering, &lingerer->link);
    server->lingering_count++;
    uv_tcp_init(server->loop, &lingerer->stream);
    uv_tcp_open(&lingerer->stream, copy);
    uv_read_start((uv_stream_t *)&lingerer->stream, lend_bin, on_read);
}

void linger_sweep(struct server *server, bool all) {
    while (server->lingering) {
        struct lingerer *oldest = CONTAINER_OF(server->lingering, struct lingerer, link);
        if (!all && oldest->deadline_ms > uv_now(server->loop)) return;
        end(oldest);
    }
}
