/* Waiting until nothing is under way, which is also when virtual time may move. */
#include "engine/membership.h"

static bool is_quiet(struct engine *engine) {
    if (!engine->started || engine->keeper_busy || cut_is_open(engine) || engine->commit_forced) return false;
    if (engine->errands) return false;
    EACH_WORKER(worker, engine) if (!worker->idle || worker->urgent || worker->inbox.size) return false;
    return !keeper_has_work(engine);
}

void settle_notify(struct engine *engine) {
    if (engine->waiters && is_quiet(engine)) pthread_cond_broadcast(&engine->settled);
}

void engine_wake(struct engine *engine, bool *done) {
    pthread_mutex_lock(&engine->lock);
    *done = true;
    pthread_cond_broadcast(&engine->settled);
    pthread_mutex_unlock(&engine->lock);
}

static void move_clock(struct engine *engine, int64_t now_ms) {
    engine->virtual_ms = now_ms;
    EACH_WORKER(worker, engine) if (worker->next_ms <= now_ms) worker_rouse(worker);
    if (keeper_has_work(engine)) pthread_cond_signal(&engine->keeper_wake);
}

void engine_set_clock(struct engine *engine, int64_t now_ms) {
    pthread_mutex_lock(&engine->lock);
    move_clock(engine, now_ms);
    pthread_mutex_unlock(&engine->lock);
}

/* These three give whether they have set anything going. */
static bool force_chores(struct engine *engine) {
    bool any = false;
    EACH_WORKER(worker, engine) {
        if (engine->chores_done || !worker->has_chores) continue;
        any = worker->chores_due = true;
        worker_rouse(worker);
    }
    engine->chores_done = true;
    return any;
}

static bool force_commit(struct engine *engine) {
    EACH_WORKER(worker, engine) engine->commit_forced |= worker->dirty;
    cut_consider(engine);
    return cut_is_open(engine);
}

/* An instance that has been loaded again may no longer have the timer that it was evicted with. */
static bool check_dormant(struct engine *engine) {
    if (engine->wake_exact || engine->next_wake_ms == NEVER_MS) return false;
    if (force_commit(engine)) return true;
    engine->scan_forced = true;
    pthread_cond_signal(&engine->keeper_wake);
    return true;
}

static int64_t next_resident_ms(struct engine *engine) {
    int64_t next_ms = heap_next_ms(&engine->tickets.deadlines);
    EACH_WORKER(worker, engine) if (worker->next_ms < next_ms) next_ms = worker->next_ms;
    return next_ms;
}

/* When all is quiet. False if there is nothing left to wait for. */
static bool go_on(struct engine *engine, int64_t until_ms) {
    int64_t next_ms = next_resident_ms(engine), now_ms = engine_now_ms(engine);
    bool needs_dormant = engine->next_wake_ms < next_ms && engine->next_wake_ms <= until_ms;
    if (force_chores(engine) || (needs_dormant && check_dormant(engine))) return true;
    if (needs_dormant) next_ms = engine->next_wake_ms;
    bool has_timer = next_ms != NEVER_MS && next_ms <= until_ms,
         has_time = until_ms != NEVER_MS && now_ms < until_ms;
    if (!has_timer && !has_time) return force_commit(engine);
    if (engine->options.virtual_time) {
        int64_t to_ms = has_timer ? next_ms : until_ms;
        move_clock(engine, to_ms > now_ms ? to_ms : now_ms);
    } else {
        clock_wait(engine, &engine->settled, has_time ? until_ms : NEVER_MS);
    }
    return true;
}

enum engine_waited engine_wait(struct engine *engine, const bool *done, int64_t until_ms) {
    enum engine_waited waited = until_ms == NEVER_MS ? ENGINE_STUCK : ENGINE_IDLE;
    pthread_mutex_lock(&engine->lock);
    engine->waiters++;
    while (!(done && *done) && !engine->failure_told) {
        if (!is_quiet(engine) || engine->failure.code) {
            pthread_cond_wait(&engine->settled, &engine->lock);
        } else if (engine->unattended) {
            errands_attend(engine);
        } else if (!go_on(engine, until_ms)) {
            break;
        }
    }
    if (engine->failure_told) waited = ENGINE_FAILED;
    if (done && *done) waited = ENGINE_DONE;
    engine->waiters--;
    pthread_mutex_unlock(&engine->lock);
    return waited;
}
