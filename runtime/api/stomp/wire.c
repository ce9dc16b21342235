/* A session's socket and its clock. It reads only while frames can run, so TCP holds a fast producer back. */
#include <poll.h>

#include "api/stomp/parts.h"

enum {
    TICK_MS = 1000,
    LINGER_MS = 1000,
    GREETING_BYTES = 16 << 10,
    UNREAD_RECEIPT_BYTES = 4 << 20,
};

static uv_stream_t *stream_of(struct session *session) { return (uv_stream_t *)&session->tcp; }

static void charge(struct session *session, size_t bytes) {
    session->stomp->held_bytes += bytes - session->charged;
    session->charged = bytes;
}

static void on_closed(uv_handle_t *handle) {
    struct session *session = handle->data;
    if (--session->handle_count) return;
    charge(session, 0);
    buffer_free(&session->in);
    buffer_free(&session->out);
    buffer_free(&session->sending);
    channel_free(session->channel);
    session->phase = PHASE_CLOSED;
    stomp_release(session);
}

void wire_close(struct session *session) {
    if (session->phase >= PHASE_CLOSING) return;
    session->deaf = true;
    session_end(session, NULL);
    session->phase = PHASE_CLOSING;
    if (session->due.next) ring_remove(&session->stomp->due, &session->due);
    stomp_enlist(session, NULL);
    uv_close((uv_handle_t *)&session->tcp, on_closed);
    uv_close((uv_handle_t *)&session->timer, on_closed);
}

static void lend_room(uv_handle_t *handle, size_t suggested, uv_buf_t *room) {
    (void)suggested;
    struct stomp *stomp = ((struct session *)handle->data)->stomp;
    *room = uv_buf_init(stomp->incoming, sizeof stomp->incoming);
}

static bool may_run(const struct session *session) {
    return session->phase <= PHASE_OPEN && !session->barrier && errand_has_room(session) &&
           session->receipt_bytes < UNREAD_RECEIPT_BYTES;
}

/* For the start of a frame that has not all come. */
static int check_room(struct session *session, size_t size, struct error *error) {
    struct stomp *stomp = session->stomp;
    if (session->phase == PHASE_GREETING && size > GREETING_BYTES)
        return error_set(error, STEMMA_LIMIT, "the first frame is over %d bytes", GREETING_BYTES);
    charge(session, size > STOMP_SMALL_BYTES ? size : 0);
    if (!session->charged || stomp->held_bytes <= stomp->most_held_bytes || session->errand_count) return 0;
    return error_set(error, STEMMA_FULL, "the server holds too many large frames just now; try again");
}

static void run_frames(struct session *session) {
    struct buffer *in = &session->in;
    size_t at = 0, most_bytes = session->stomp->node->settings.limits.message_bytes;
    if (in->size == 0 || !may_run(session) || !session_check_token(session)) return;
    while (at < in->size && may_run(session)) {
        if (!session->progress.searched && (in->data[at] == '\n' || in->data[at] == '\r')) {
            at++;
            continue;
        }
        struct bytes rest = {in->data + at, in->size - at};
        struct error error;
        bool whole;
        if (frame_measure(&session->progress, rest, most_bytes, &whole, &error) ||
            (!whole && check_room(session, rest.size, &error)))
            session_end(session, &error);
        if (!whole || session->phase > PHASE_OPEN) break;
        charge(session, 0);
        session_run(session, in->data + at);
        at += session->progress.total_size;
        session->progress = (struct frame_progress){0};
    }
    if (at) memmove(in->data, in->data + at, in->size -= at);
    if (in->size == 0) buffer_recycle(in);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room);

static void pace_reading(struct session *session) {
    bool pause = session->phase <= PHASE_OPEN && !may_run(session);
    if (session->drained || pause == session->paused) return;
    session->paused = pause;
    session->read_ms = uv_now(session->stomp->loop);
    if (pause)
        uv_read_stop(stream_of(session));
    else
        uv_read_start(stream_of(session), lend_room, on_read);
}

/* False once no more will come. */
static bool take_in(struct session *session, struct bytes bytes) {
    if (!session->channel) {
        buffer_add(&session->in, bytes);
        return true;
    }
    enum channel_state state = channel_receive(session->channel, bytes, &session->in);
    if (state == CHANNEL_PLAIN)
        session_end(session, &(struct error){STEMMA_REFUSED, "this port takes only TLS"});
    return state != CHANNEL_ENDED;
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room) {
    struct session *session = stream->data;
    session->read_ms = uv_now(session->stomp->loop);
    stomp_schedule(session);
    bool listens = size >= 0 && session->phase <= PHASE_OPEN;
    if (size < 0 || (listens && !take_in(session, (struct bytes){room->base, (size_t)size}))) {
        session->drained = true;
        uv_read_stop(stream);
    }
    if (!listens) return;
    run_frames(session);
    pace_reading(session);
}

static void each_subscription(struct session *session, void (*visit)(struct subscription *)) {
    GHashTableIter all;
    g_hash_table_iter_init(&all, session->subscriptions);
    for (void *subscription; g_hash_table_iter_next(&all, NULL, &subscription);) visit(subscription);
}

static void note_sending(struct subscription *subscription) { subscription->unsent = 0; }
static void note_sent(struct subscription *subscription) {
    held_confirm(subscription, subscription->unsent);
    subscription_pull(subscription);
}

static void on_written(uv_write_t *write, int status) {
    struct session *session = write->handle->data;
    buffer_recycle(&session->sending);
    session->deaf |= status != 0;
    if (!session->deaf) each_subscription(session, note_sent);
    stomp_schedule(session);
}

static void flush(struct session *session) {
    if (session->deaf) session->out.size = session->receipt_bytes = 0;
    if (session->deaf || session->sending.size) return;
    if (session->channel) channel_seal(session->channel, &session->out, session->phase >= PHASE_SILENT);
    if (session->out.size == 0) return;
    struct buffer spare = session->sending;
    session->sending = session->out;
    session->out = spare;
    session->receipt_bytes = 0;
    session->wrote_ms = uv_now(session->stomp->loop);
    each_subscription(session, note_sending);
    uv_buf_t all = {session->sending.data, session->sending.size};
    if (uv_write(&session->write, stream_of(session), &all, 1, on_written) == 0) return;
    session->sending.size = 0;
    session->deaf = true;
}

void wire_serve(struct session *session) {
    errand_report(session);
    flush(session);
    run_frames(session);
    if (session->drained && may_run(session)) session_end(session, NULL);
    if (session->phase > PHASE_OPEN) {
        charge(session, 0);
        buffer_free(&session->in);
    }
    errand_report(session);
    flush(session);
    pace_reading(session);
    if (session->phase < PHASE_SILENT || session->sending.size) return;
    if (session->drained || session->deaf) {
        wire_close(session);
    } else if (session->phase == PHASE_SILENT) {
        session->phase = PHASE_LINGERING;
        session->deadline_ms = uv_now(session->stomp->loop) + LINGER_MS;
        uv_shutdown(&session->shutdown, stream_of(session), NULL);
    }
}

/* A session that does not read cannot see its client go, and would keep messages from other consumers. */
static bool has_vanished(struct session *session) {
    struct pollfd watched = {.events = POLLRDHUP};
    if (!session->paused || session->barrier || g_hash_table_size(session->subscriptions) == 0) return false;
    uv_fileno((uv_handle_t *)&session->tcp, &watched.fd);
    return poll(&watched, 1, 0) > 0;
}

static void check_client(struct session *session, uint64_t now_ms) {
    uint64_t quiet_ms = session->paused ? 0 : now_ms - session->read_ms;
    if (session->silence_ms && quiet_ms > session->silence_ms)
        session_end(session, &(struct error){STEMMA_TIMEOUT, "the heart-beats have stopped"});
    else if (session->charged && quiet_ms > (uint64_t)session->stomp->options.client_timeout_ms)
        session_end(session, &(struct error){STEMMA_TIMEOUT, "the rest of the frame did not come"});
    else if (has_vanished(session))
        session_end(session, NULL);
    else
        session_check_token(session);
}

static void on_tick(uv_timer_t *timer) {
    struct session *session = timer->data;
    uint64_t now_ms = uv_now(session->stomp->loop);
    if (session->phase == PHASE_OPEN) {
        check_client(session, now_ms);
    } else if (now_ms >= session->deadline_ms && session->phase == PHASE_GREETING) {
        session_end(session, &(struct error){STEMMA_TIMEOUT, "no CONNECT frame came"});
    } else if (now_ms >= session->deadline_ms) {
        wire_close(session);
    }
    if (session->phase > PHASE_ENDING) return;
    uint64_t idle_ms = now_ms - session->wrote_ms;
    if (session->beat_ms && idle_ms >= session->beat_ms / 2 && !session->out.size) {
        buffer_add(&session->out, BYTES("\n"));
        stomp_schedule(session);
    }
    if (!session->in.size && now_ms - session->read_ms >= TICK_MS) buffer_free(&session->in);
    if (!session->out.size && idle_ms >= TICK_MS) buffer_free(&session->out);
    if (!session->sending.size && idle_ms >= TICK_MS) buffer_free(&session->sending);
}

void wire_set_pace(struct session *session) {
    uint64_t period_ms = TICK_MS;
    if (session->beat_ms) period_ms = MIN(period_ms, session->beat_ms / 4);
    if (session->silence_ms) period_ms = MIN(period_ms, session->silence_ms / 4);
    uv_timer_start(&session->timer, on_tick, period_ms, period_ms);
}

void wire_open(struct session *session) {
    struct stomp *stomp = session->stomp;
    uv_timer_init(stomp->loop, &session->timer);
    session->tcp.data = session->timer.data = session;
    session->handle_count = 2;
    if (stomp->options.tls) session->channel = channel_new(*stomp->options.tls);
    session->deadline_ms = uv_now(stomp->loop) + (uint64_t)stomp->options.client_timeout_ms;
    wire_set_pace(session);
    uv_read_start(stream_of(session), lend_room, on_read);
}
