/* Errands between the workers and the outside. Those in flight keep the node from settling. */
#include <glib.h>

#include "engine/parts.h"

enum { DRAIN_MS = 2000, DRAIN_LOOK_MS = 2 };

void errands_dispatch(struct engine *engine, struct record *record) {
    struct outside *outside = engine->options.outside;
    struct envelope errand;
    envelope_read(&errand, record);
    bool is_taken = outside->take(outside, &errand);
    if (errand_is_answered(&errand)) ++*(is_taken ? &engine->errands : &engine->unattended);
}

void errands_hand_over(struct worker *worker) {
    struct bytes errands = buffer_bytes(&worker->core.errands);
    for (struct record record; record_read(&record, &errands);) errands_dispatch(worker->engine, &record);
    buffer_recycle(&worker->core.errands);
}

void errands_add_owed(struct engine *engine, struct buffer *transit) {
    engine->options.outside->owed(engine->options.outside, transit);
    EACH_WORKER(worker, engine) {
        struct bytes outputs = worker->has_errands ? buffer_bytes(&worker->outputs) : NO_BYTES;
        for (struct record record; record_read(&record, &outputs);) {
            struct envelope errand;
            if (record_number(&record) != OUTPUT_ERRAND) continue;
            envelope_read(&errand, &record);
            if (errand.kind == MESSAGE_UNMARK) envelope_pack(transit, &errand);
        }
    }
}

void errands_attend(struct engine *engine) {
    engine->unattended--;
    pthread_mutex_unlock(&engine->lock);
    engine->options.outside->attend(engine->options.outside);
    pthread_mutex_lock(&engine->lock);
}

bool errands_are_drained(const struct engine *engine) {
    EACH_WORKER(worker, engine) if (worker->inbox.size || worker->counts.sending) return false;
    return engine->errands == 0;
}

void errands_drain(struct engine *engine) {
    struct outside *outside = engine->options.outside;
    outside->take(outside, &(struct envelope){.kind = MESSAGE_FETCH, .number = FETCH_HOLD});
    if (outside->set_off) outside->set_off(outside);
    int waited_ms = 0;
    do {
        for (; waited_ms < DRAIN_MS && !errands_are_drained(engine); waited_ms += DRAIN_LOOK_MS) {
            pthread_mutex_unlock(&engine->lock);
            g_usleep(DRAIN_LOOK_MS * 1000UL);
            pthread_mutex_lock(&engine->lock);
        }
        cut_force(engine); /* The commit of the answers may send more errands. */
    } while (waited_ms < DRAIN_MS && engine->errands && !engine->failure.code);
}

void engine_answer(struct engine *engine, const struct envelope *answer, bool attended) {
    struct worker *worker = worker_for(engine, answer->to, answer->scope);
    pthread_mutex_lock(&engine->lock);
    if (roster_holds(engine->roster, envelope_partition(answer->to, answer->scope)))
        envelope_pack(&worker->inbox, answer);
    worker_rouse_soon(worker);
    engine->errands -= !attended && !(answer->flags & MESSAGE_INTERIM);
    pthread_mutex_unlock(&engine->lock);
}
