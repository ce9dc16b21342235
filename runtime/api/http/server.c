#include <unistd.h>

#include "api/http/parts.h"
#include "api/metrics.h"

enum {
    SWEEP_MS = 500,
    STOPPING_SWEEP_MS = 10,
    LAST_SEND_MS = 1000,
    SPARE_CONNECTIONS = 64, /* Those that were dropped to make room are not gone at once. */
    HEAD_BYTES = 32 << 10,
    LEAST_BUDGET_BYTES = 128 << 20,
};

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    CONTAINER_OF(poll, struct server, poll)->due = true;
}

/* While it is active the loop does not sleep. */
static void on_idle(uv_idle_t *idle) { CONTAINER_OF(idle, struct server, idle)->due = true; }

/* Once for all that a turn of the loop has brought: requests, answers and timeouts. */
static void on_check(uv_check_t *check) {
    struct server *server = CONTAINER_OF(check, struct server, check);
    if (!server->due) return;
    server->due = false;
    engine_begin_batch();
    MHD_run(server->daemon);
    engine_end_batch(server->node->engine);
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    if (server->due || (MHD_get_timeout(server->daemon, &timeout_ms) == MHD_YES && timeout_ms == 0))
        uv_idle_start(&server->idle, on_idle);
    else
        uv_idle_stop(&server->idle);
}

static void leave_loop(struct server *server) {
    uv_close((uv_handle_t *)&server->poll, NULL); /* Before its descriptor closes. */
    uv_close((uv_handle_t *)&server->check, NULL);
    uv_close((uv_handle_t *)&server->idle, NULL);
    uv_close((uv_handle_t *)&server->timer, NULL);
    pthread_mutex_lock(&server->lock); /* The last answer's thread may still be waking the loop. */
    uv_close((uv_handle_t *)&server->async, NULL);
    pthread_mutex_unlock(&server->lock);
    MHD_run(server->daemon); /* A connection that was resumed counts as suspended until then. */
    MHD_stop_daemon(server->daemon);
    linger_sweep(server, true);
}

static void on_sweep(uv_timer_t *timer) {
    struct server *server = CONTAINER_OF(timer, struct server, timer);
    uint64_t now_ms = uv_now(server->loop);
    bool overdue = server->stop_ms && now_ms >= server->stop_ms;
    if (overdue) server->node->stopping = true;
    connection_sweep(server, overdue);
    linger_sweep(server, false);
    metrics_tick(server->node, now_ms);
    uv_idle_start(&server->idle, on_idle);
    if (!server->stop_ms || server->working_count) return;
    if (server->active_count == 0 || now_ms >= server->stop_ms + LAST_SEND_MS) leave_loop(server);
}

/* Routes are split first, or an escaped slash in an id would end its segment. */
static size_t keep_escapes(void *context, struct MHD_Connection *handle, char *text) {
    (void)context;
    (void)handle;
    return strlen(text);
}

static struct MHD_Daemon *start_daemon(struct server *server, int socket) {
    const struct server_options *options = &server->options;
    struct MHD_OptionItem tls[] = {
        {options->tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, (void *)handshake_no_certificate},
        {MHD_OPTION_END, 0, NULL}};
    /* clang-format off */
    return MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_TURBO | (options->tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, request_handle, server,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(options->connections + SPARE_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEAD_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)((options->idle_timeout_ms + 999) / 1000),
        MHD_OPTION_NOTIFY_CONNECTION, connection_notice, server,
        MHD_OPTION_NOTIFY_COMPLETED, request_end, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
}

int server_open(uv_loop_t *loop, struct node *node, int socket, const struct server_options *options,
                struct server **opened, struct error *error) {
    struct server *server = memory_zeroed(sizeof *server);
    size_t few_bodies = 4 * node->settings.limits.message_bytes;
    *server =
        (struct server){.loop = loop,
                        .node = node,
                        .options = *options,
                        .most_held_bytes = few_bodies > LEAST_BUDGET_BYTES ? few_bodies : LEAST_BUDGET_BYTES,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    server->daemon = start_daemon(server, socket);
    if (!server->daemon) {
        free(server);
        return error_set(error, STEMMA_UNAVAILABLE, "cannot start the HTTP server");
    }
    uv_poll_init(loop, &server->poll,
                 MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_poll_start(&server->poll, UV_READABLE, on_ready);
    uv_check_init(loop, &server->check);
    uv_check_start(&server->check, on_check);
    uv_idle_init(loop, &server->idle);
    uv_async_init(loop, &server->async, work_collect);
    uv_timer_init(loop, &server->timer);
    uv_timer_start(&server->timer, on_sweep, 0, SWEEP_MS);
    *opened = server;
    return 0;
}

void server_stop(struct server *server) {
    if (server->stop_ms) return;
    server->stop_ms = uv_now(server->loop) + (uint64_t)server->options.stop_timeout_ms;
    handshake_stop(server);
    close(MHD_quiesce_daemon(server->daemon));
    uv_timer_start(&server->timer, on_sweep, STOPPING_SWEEP_MS, STOPPING_SWEEP_MS);
}

void server_free(struct server *server) {
    pthread_mutex_destroy(&server->lock);
    free(server);
}
