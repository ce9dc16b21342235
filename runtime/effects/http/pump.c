/* Not epoll: a socket is watched only for the length of one request, which would cost two more calls. */
#include "effects/http/pump.h"

#include <poll.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"

enum { MOST_CONNECTIONS = 512, LONGEST_REST_MS = 60000 };

static struct pollfd *watch_at(const GArray *watches, guint index) {
    return &g_array_index(watches, struct pollfd, index);
}

static int on_socket(CURL *handle, curl_socket_t socket, int wish, void *context, void *unused) {
    (void)handle, (void)unused;
    GArray *watched = context;
    guint index = watched->len;
    while (--index && watch_at(watched, index)->fd != socket) continue;
    if (index) g_array_remove_index_fast(watched, index);
    struct pollfd watch = {
        .fd = socket,
        .events = (short)((wish & CURL_POLL_IN ? POLLIN : 0) | (wish & CURL_POLL_OUT ? POLLOUT : 0))};
    if (watch.events) g_array_append_val(watched, watch);
    return 0;
}

void pump_open(struct pump *pump) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    *pump = (struct pump){.multi = memory_checked(curl_multi_init()),
                          .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .watched = g_array_new(false, false, sizeof(struct pollfd)),
                          .ready = g_array_new(false, false, sizeof(struct pollfd))};
    if (pump->bell < 0) memory_exhausted();
    g_array_append_vals(pump->watched, &(struct pollfd){.fd = pump->bell, .events = POLLIN}, 1);
    curl_multi_setopt(pump->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)MOST_CONNECTIONS);
    curl_multi_setopt(pump->multi, CURLMOPT_MAXCONNECTS, (long)MOST_CONNECTIONS);
    curl_multi_setopt(pump->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(pump->multi, CURLMOPT_SOCKETDATA, pump->watched);
}

void pump_close(struct pump *pump) {
    curl_multi_cleanup(pump->multi);
    g_array_unref(pump->watched);
    g_array_unref(pump->ready);
    close(pump->bell);
}

void pump_wake(const struct pump *pump) { eventfd_write(pump->bell, 1); }

static void act(const struct pump *pump, const struct pollfd *watch) {
    /* A read or a write finds out what has gone wrong, and can say so. */
    int events = watch->revents & (POLLERR | POLLHUP) ? watch->events : watch->revents, running;
    curl_multi_socket_action(
        pump->multi, watch->fd,
        (events & POLLIN ? CURL_CSELECT_IN : 0) | (events & POLLOUT ? CURL_CSELECT_OUT : 0), &running);
}

void pump_run(struct pump *pump) {
    long rest_ms;
    curl_multi_timeout(pump->multi, &rest_ms);
    if (rest_ms == 0) {
        act(pump, &(struct pollfd){.fd = CURL_SOCKET_TIMEOUT});
    } else if (rest_ms < 0 || rest_ms > LONGEST_REST_MS) {
        rest_ms = LONGEST_REST_MS;
    }
    GArray *ready = g_array_append_vals(g_array_set_size(pump->ready, 0), pump->watched->data,
                                        pump->watched->len); /* Acting changes what is watched. */
    if (poll(watch_at(ready, 0), ready->len, (int)rest_ms) <= 0) return;
    if (watch_at(ready, 0)->revents) eventfd_read(pump->bell, &(eventfd_t){0});
    for (guint i = 1; i < ready->len; i++)
        if (watch_at(ready, i)->revents) act(pump, watch_at(ready, i));
}
