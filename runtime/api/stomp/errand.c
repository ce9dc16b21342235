/* A receipt vouches for every frame before it, so each waits for all older asks. Answers come in any order.
 */
#include "api/answer.h"
#include "api/stomp/parts.h"

enum { MOST_ERRANDS = 8192, MOST_ERRAND_BYTES = 8 << 20 };

bool errand_has_room(const struct session *session) {
    if (session->errand_count >= MOST_ERRANDS) return false;
    if (session->errand_bytes < STOMP_SMALL_BYTES) return true;
    return session->errand_bytes < MOST_ERRAND_BYTES &&
           session->stomp->held_bytes < session->stomp->most_held_bytes;
}

static struct errand *errand_new(struct session *session) {
    struct errand *errand = memory_alloc(sizeof *errand);
    *errand = (struct errand){.session = session};
    return errand;
}

static void enqueue(struct errand *errand) {
    struct session *session = errand->session;
    ring_append(&session->errands, &errand->link);
    session->errand_count++;
    session->latest = errand;
    errand_weigh(errand, sizeof *errand);
}

void errand_weigh(struct errand *errand, size_t bytes) {
    errand->size += bytes;
    errand->session->errand_bytes += bytes;
    errand->session->stomp->held_bytes += bytes;
}

static void errand_free(struct errand *errand) {
    struct session *session = errand->session;
    if (errand->link.next) {
        ring_remove(&session->errands, &errand->link);
        session->errand_count--;
    }
    session->errand_bytes -= errand->size;
    session->stomp->held_bytes -= errand->size;
    buffer_free(&errand->answer);
    free(errand->receipt);
    free(errand);
}

static struct errand *begin(struct session *session, struct ask *ask, bool ordered) {
    struct errand *errand = errand_new(session);
    ask->patient = true; /* A queue that never heard of a session's end would go on serving it. */
    if (ordered) {
        enqueue(errand);
        errand_weigh(errand, ask->payload.size + ask->extra.size);
    }
    session->unanswered++;
    engine_ask(session->stomp->node->engine, ask, stomp_on_answer, errand);
    return errand;
}

struct errand *errand_request(struct session *session, const struct broker_request *request) {
    struct ask ask;
    struct broker_request placed = *request;
    placed.node = session->stomp->run;
    broker_make_ask(&placed, &session->stomp->room, &ask);
    struct errand *errand = begin(session, &ask, request->verb != BROKER_TAKE);
    buffer_recycle(&session->stomp->room);
    return errand;
}

struct errand *errand_plain(struct session *session, enum ask_kind kind, const char *path,
                            struct bytes payload) {
    return begin(session, &(struct ask){.kind = kind, .path = bytes_of(path), .payload = payload}, true);
}

struct errand *errand_mark(struct session *session, const struct error *error) {
    struct errand *errand = errand_new(session);
    errand->done = true;
    errand->ok = !error;
    if (error) error_pack(&errand->answer, error, 0);
    enqueue(errand);
    return errand;
}

void errand_finish(struct errand *errand) {
    struct session *session = errand->session;
    errand->done = true;
    if (session->barrier == errand) session->barrier = NULL;
    if (!errand->ok && errand->harmless) {
        struct bytes failure = buffer_bytes(&errand->answer);
        errand->ok = answer_has_code(failure, errand->harmless) ||
                     (errand->harmless == STEMMA_NOT_FOUND && answer_has_code(failure, STEMMA_ENDED));
    }
    if (errand->subscription) subscription_answered(errand);
    if (!errand->ok && !errand->link.next) enqueue(errand);
    if (!errand->ok) session_end(session, NULL);
    if (errand->ok && !errand->receipt) errand_free(errand);
    session->unanswered--;
    stomp_schedule(session);
    stomp_release(session);
}

static void write_error(struct session *session, const struct errand *errand) {
    struct buffer *out = &session->out;
    struct bytes error = buffer_bytes(&errand->answer), message = packed_text(error, "message");
    buffer_add(out, BYTES("ERROR\n"));
    if (!session->grant) buffer_add(out, BYTES("version:1.0,1.1,1.2\n"));
    if (errand->receipt) frame_put(out, session->version, BYTES("receipt-id"), bytes_of(errand->receipt));
    frame_put(out, session->version, BYTES("code"), packed_text(error, "code"));
    frame_put(out, session->version, BYTES("message"), message);
    buffer_add(out, BYTES("content-type:text/plain\n"));
    frame_finish(out, message);
}

static void write_receipt(struct session *session, const char *receipt) {
    size_t start = session->out.size;
    buffer_add(&session->out, BYTES("RECEIPT\n"));
    frame_put(&session->out, session->version, BYTES("receipt-id"), bytes_of(receipt));
    frame_finish(&session->out, NO_BYTES);
    session->receipt_bytes += session->out.size - start;
}

void errand_report(struct session *session) {
    while (session->errands) {
        struct errand *errand = CONTAINER_OF(session->errands, struct errand, link);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that a ring forgets what is removed. */
        if (!errand->done) return;
        if (session->phase < PHASE_SILENT && !errand->ok) {
            write_error(session, errand);
            session->phase = PHASE_SILENT;
        } else if (session->phase < PHASE_SILENT && errand->receipt) {
            write_receipt(session, errand->receipt);
        }
        errand_free(errand);
    }
    if (session->phase == PHASE_ENDING) session->phase = PHASE_SILENT;
}
