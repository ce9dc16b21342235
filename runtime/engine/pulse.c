/* The thread that shows the others that this node lives, and that notices when the database does not. */
#include "engine/membership.h"

enum { PATIENCE_MS = 2000, DRIFT_MS = 20 };

/* All nodes go by the database's clock, which between beats the steady one keeps. */
static void set_clock(struct engine *engine, int64_t database_ms, int64_t asked_ms, int64_t answered_ms) {
    int64_t origin_ms = database_ms - (asked_ms + answered_ms) / 2;
    if (llabs(origin_ms - engine->origin_ms) <= DRIFT_MS + (answered_ms - asked_ms) / 2) return;
    engine->origin_ms = origin_ms;
    if (!engine->started) return;
    EACH_WORKER(worker, engine) worker_rouse(worker);
    wake_signal(engine, &engine->keeper);
}

/* Without the lock. */
int pulse_beat(struct engine *engine, struct error *error) {
    struct membership *membership = engine->membership;
    int64_t database_ms = 0, asked_ms = clock_steady_ms();
    int rc = membership->commons->beat(membership->commons, &database_ms, error);
    int64_t answered_ms = clock_steady_ms();
    pthread_mutex_lock(&engine->lock);
    if (rc == 0) set_clock(engine, database_ms, asked_ms, answered_ms);
    if (rc && !membership->trouble.code) membership->trouble_ms = asked_ms;
    if (rc) error_set(&membership->trouble, STEMMA_UNAVAILABLE, "%s", error->message);
    if (rc == 0) membership->trouble.code = STEMMA_OK;
    pthread_mutex_unlock(&engine->lock);
    return rc;
}

const struct error *pulse_refusal(const struct engine *engine) {
    const struct membership *membership = engine->membership;
    bool refuses = membership->trouble.code && clock_steady_ms() - membership->trouble_ms >= PATIENCE_MS;
    return refuses ? &membership->trouble : NULL;
}

void *pulse_main(void *context) {
    struct engine *engine = context;
    struct membership *membership = engine->membership;
    int64_t due_ms = clock_steady_ms() + ROLL_PERIOD_MS;
    pthread_mutex_lock(&engine->lock);
    while (!membership->pulse_stops && !engine->failure.code) {
        if (clock_steady_ms() < due_ms) {
            membership_pause(engine, due_ms - clock_steady_ms());
            continue;
        }
        struct error error;
        due_ms = clock_steady_ms() + ROLL_PERIOD_MS;
        pthread_mutex_unlock(&engine->lock);
        int rc = pulse_beat(engine, &error);
        pthread_mutex_lock(&engine->lock);
        membership_heed(engine, rc, &error);
        if (membership->courier_stops && pulse_refusal(engine))
            membership->commons->abandon(membership->commons);
        if (engine->options.virtual_time) continue;
        engine->foreign_changes++;
        ticket_expire(engine); /* The keeper may be waiting for the database. */
        ticket_give_up(engine, PATIENCE_MS / ROLL_PERIOD_MS, rc ? &error : NULL);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}
