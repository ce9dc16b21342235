#include "api/stomp/parts.h"

enum {
    SPARE_SESSIONS = 64, /* Those that are being told that there is no room. */
    LEAST_BUDGET_BYTES = 128 << 20,
    KEEPALIVE_SECONDS = 60,
};

/* On any thread. A commit's answers come in a burst, and only the first has to wake the loop. */
void stomp_on_answer(void *context, bool ok, struct bytes value) {
    struct errand *errand = context;
    struct stomp *stomp = errand->session->stomp;
    errand->ok = ok;
    if (!ok || value.size > 1) buffer_add(&errand->answer, value);
    pthread_mutex_lock(&stomp->lock);
    if (!stomp->answered && !stomp->left) uv_async_send(&stomp->async);
    ring_append(&stomp->answered, &errand->answered);
    pthread_mutex_unlock(&stomp->lock);
}

static void collect(uv_async_t *async) {
    struct stomp *stomp = CONTAINER_OF(async, struct stomp, async);
    pthread_mutex_lock(&stomp->lock);
    struct link *answered = stomp->answered;
    stomp->answered = NULL;
    pthread_mutex_unlock(&stomp->lock);
    while (answered) errand_finish(CONTAINER_OF(ring_shift(&answered), struct errand, answered));
}

void stomp_schedule(struct session *session) {
    if (!session->due.next && session->phase < PHASE_CLOSING)
        ring_append(&session->stomp->due, &session->due);
}

/* One write for all that a turn of the loop has brought a session. */
static void serve_due(uv_prepare_t *prepare) {
    struct stomp *stomp = CONTAINER_OF(prepare, struct stomp, prepare);
    while (stomp->due) wire_serve(CONTAINER_OF(ring_shift(&stomp->due), struct session, due));
}

void stomp_enlist(struct session *session, struct link **ring) {
    ring_move(&session->ring, ring, &session->link);
}

static void leave_loop(uv_timer_t *timer) {
    struct stomp *stomp = CONTAINER_OF(timer, struct stomp, stop_timer);
    if (stomp->left) return;
    while (stomp->strangers) wire_close(CONTAINER_OF(stomp->strangers, struct session, link));
    while (stomp->known) wire_close(CONTAINER_OF(stomp->known, struct session, link));
    pthread_mutex_lock(&stomp->lock);
    stomp->left = true;
    pthread_mutex_unlock(&stomp->lock);
    uv_close((uv_handle_t *)&stomp->async, NULL);
    uv_close((uv_handle_t *)&stomp->prepare, NULL);
    uv_close((uv_handle_t *)&stomp->stop_timer, NULL);
}

void stomp_release(struct session *session) {
    struct stomp *stomp = session->stomp;
    if (session->phase != PHASE_CLOSED || session->unanswered) return;
    errand_report(session);
    g_hash_table_unref(session->subscriptions);
    g_hash_table_unref(session->transactions);
    g_hash_table_unref(session->temporaries);
    g_hash_table_unref(session->held);
    free(session->secret);
    free(session->client_id);
    free(session);
    if (--stomp->session_count == 0 && stomp->stopping) leave_loop(&stomp->stop_timer);
}

static void on_connection(uv_stream_t *listener, int status) {
    struct stomp *stomp = CONTAINER_OF(listener, struct stomp, listener);
    if (status) return;
    bool full = stomp->session_count++ >= stomp->options.connections;
    /* Or those who have no token could keep out those who have. */
    if (full && stomp->strangers) {
        wire_close(CONTAINER_OF(stomp->strangers, struct session, link));
        full = false;
    }
    struct session *session = memory_alloc(sizeof *session);
    *session = (struct session){.stomp = stomp,
                                .number = ++stomp->last_number,
                                .subscriptions =
                                    g_hash_table_new_full(g_str_hash, g_str_equal, NULL, subscription_end),
                                .transactions = g_hash_table_new_full(g_str_hash, g_str_equal, free, free),
                                .temporaries = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                                .held = held_table_new()};
    stomp_enlist(session, full ? &stomp->known : &stomp->strangers);
    uv_tcp_init(stomp->loop, &session->tcp);
    bool accepted = uv_accept(listener, (uv_stream_t *)&session->tcp) == 0;
    uv_tcp_nodelay(&session->tcp, true);
    uv_tcp_keepalive(&session->tcp, true, KEEPALIVE_SECONDS);
    wire_open(session);
    if (!accepted || (full && stomp->session_count > stomp->options.connections + SPARE_SESSIONS))
        wire_close(session);
    else if (full)
        session_end(session,
                    &(struct error){STEMMA_FULL, "too many connections; try again, or raise `connections`"});
}

struct stomp *stomp_open(uv_loop_t *loop, struct node *node, int socket,
                         const struct server_options *options) {
    struct stomp *stomp = memory_zeroed(sizeof *stomp);
    stomp->loop = loop;
    stomp->node = node;
    stomp->options = *options;
    /* Far from any other node's numbers. */
    if (node->store->commons) stomp->last_number = stomp->run = engine_run(node->engine);
    stomp->most_held_bytes = MAX(4 * node->settings.limits.message_bytes, (size_t)LEAST_BUDGET_BYTES);
    pthread_mutex_init(&stomp->lock, NULL);
    uv_async_init(loop, &stomp->async, collect);
    uv_timer_init(loop, &stomp->stop_timer);
    uv_prepare_init(loop, &stomp->prepare);
    uv_prepare_start(&stomp->prepare, serve_due);
    uv_tcp_init(loop, &stomp->listener);
    uv_tcp_open(&stomp->listener, socket);
    uv_listen((uv_stream_t *)&stomp->listener, SOMAXCONN, on_connection);
    return stomp;
}

void stomp_stop(struct stomp *stomp) {
    stomp->stopping = true;
    uv_close((uv_handle_t *)&stomp->listener, NULL);
    while (stomp->strangers) wire_close(CONTAINER_OF(stomp->strangers, struct session, link));
    for (struct link *link = stomp->known; link; link = ring_after(stomp->known, link))
        session_end(CONTAINER_OF(link, struct session, link),
                    &(struct error){STEMMA_UNAVAILABLE, "the server is stopping"});
    uv_timer_start(&stomp->stop_timer, leave_loop,
                   stomp->session_count ? (uint64_t)stomp->options.stop_timeout_ms : 0, 0);
}

void stomp_free(struct stomp *stomp) {
    if (!stomp) return;
    collect(&stomp->async);
    struct buffer *scratch[] = {&stomp->room, &stomp->path, &stomp->headers, &stomp->payload, &stomp->text};
    for (size_t i = 0; i < COUNT_OF(scratch); i++) buffer_free(scratch[i]);
    pthread_mutex_destroy(&stomp->lock);
    free(stomp);
}
