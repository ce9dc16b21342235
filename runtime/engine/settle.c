/* Waiting until nothing is under way, which is also when virtual time may move. An engine that is alone is a
 * fleet of one. The waiter holds the locks of them all, so what it sees is of one moment. */
#include "engine/membership.h"

/* How long it waits for one engine, or for other processes, before it looks at all again. */
enum { GLANCE_MS = 20 };

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define EACH_ENGINE(name, fleet)                                                                             \
    for (struct engine *const *name##_at = (fleet)->engines, *name;                                          \
         name##_at < (fleet)->engines + (fleet)->count && (name = *name##_at, true); name##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool is_quiet(struct engine *engine) {
    if (!engine->started || engine->keeper_busy || cut_is_open(engine) || engine->commit_forced) return false;
    if (engine->errands || (engine->membership && !courier_is_quiet(engine))) return false;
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

static void lock_all(const struct fleet *fleet) {
    EACH_ENGINE(engine, fleet) pthread_mutex_lock(&engine->lock);
}

/* `kept` may be NULL. */
static void unlock_all_but(const struct fleet *fleet, const struct engine *kept) {
    EACH_ENGINE(engine, fleet) if (engine != kept) pthread_mutex_unlock(&engine->lock);
}

static void lock_all_again(const struct fleet *fleet, struct engine *kept) {
    if (fleet->count == 1) return;
    pthread_mutex_unlock(&kept->lock);
    lock_all(fleet);
}

static void wait_for(const struct fleet *fleet, struct engine *engine, int64_t until_real_ms) {
    unlock_all_but(fleet, engine);
    if (engine->membership && until_real_ms > clock_real_ms(engine) + GLANCE_MS)
        until_real_ms = clock_real_ms(engine) + GLANCE_MS;
    clock_wait(engine, &engine->settled, until_real_ms);
    lock_all_again(fleet, engine);
}

static void move_clock(const struct fleet *fleet, int64_t now_ms) {
    EACH_ENGINE(engine, fleet) engine->virtual_ms = now_ms;
    EACH_ENGINE(engine, fleet) {
        EACH_WORKER(worker, engine) if (worker->next_ms <= now_ms) worker_rouse(worker);
        if (keeper_has_work(engine)) wake_signal(engine, &engine->keeper);
    }
}

void engine_set_clock(struct engine *engine, int64_t now_ms) {
    lock_all(engine->fleet);
    move_clock(engine->fleet, now_ms);
    unlock_all_but(engine->fleet, NULL);
}

/* These three give whether they have set anything going. */
static bool force_chores(const struct fleet *fleet) {
    bool any = false, done = true;
    uint64_t changes = 0;
    EACH_ENGINE(engine, fleet) {
        done &= engine->chores_done;
        EACH_WORKER(worker, engine) changes += worker->counts.steps + worker->counts.holds;
    }
    EACH_ENGINE(engine, fleet) {
        if (fleet->count > 1 && engine->options.virtual_time) engine->foreign_changes = changes;
        EACH_WORKER(worker, engine) {
            if (done || !worker->has_chores) continue;
            any = worker->chores_due = true;
            worker_rouse(worker);
        }
        engine->chores_done = true;
    }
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
    wake_signal(engine, &engine->keeper);
    return true;
}

static int64_t next_resident_ms(const struct fleet *fleet) {
    int64_t next_ms = NEVER_MS;
    EACH_ENGINE(engine, fleet) {
        if (heap_next_ms(&engine->tickets.deadlines) < next_ms)
            next_ms = heap_next_ms(&engine->tickets.deadlines);
        EACH_WORKER(worker, engine) if (worker->next_ms < next_ms) next_ms = worker->next_ms;
    }
    return next_ms;
}

/* Whether a bridge is owed something by its other side. */
static bool awaits_bridge(const struct fleet *fleet) {
    EACH_ENGINE(engine, fleet) EACH_WORKER(worker, engine) if (worker->counts.awaiting) return true;
    return false;
}

/* When all is quiet. False if there is nothing left to wait for. */
static bool go_on(const struct fleet *fleet, int64_t until_ms) {
    struct engine *first = fleet->engines[0];
    int64_t resident_ms = next_resident_ms(fleet), next_ms = resident_ms, now_ms = engine_now_ms(first);
    if (force_chores(fleet)) return true;
    EACH_ENGINE(engine, fleet) {
        if (engine->next_wake_ms >= resident_ms || engine->next_wake_ms > until_ms) continue;
        if (check_dormant(engine)) return true;
        if (engine->next_wake_ms < next_ms) next_ms = engine->next_wake_ms;
    }
    /* The nodes of other processes may have anything in store. */
    bool has_company = first->membership && first->membership->roll.count > fleet->count;
    bool has_timer = next_ms != NEVER_MS && next_ms <= until_ms,
         has_time = until_ms == NEVER_MS ? has_company || awaits_bridge(fleet) : now_ms < until_ms;
    if (!has_timer && !has_time) {
        bool any = false;
        EACH_ENGINE(engine, fleet) any |= force_commit(engine);
        return any;
    }
    int64_t to_ms = has_timer ? next_ms : until_ms;
    if (first->options.virtual_time && to_ms != NEVER_MS) {
        move_clock(fleet, to_ms > now_ms ? to_ms : now_ms);
    } else {
        wait_for(fleet, first, has_time ? until_ms : NEVER_MS);
    }
    return true;
}

/* The courier of one that may have mail, or partitions to take up, is sent to look. */
static struct engine *find_behind(const struct fleet *fleet) {
    struct engine *behind = NULL;
    unsigned held = 0;
    EACH_ENGINE(engine, fleet) {
        struct membership *membership = engine->membership;
        held += membership ? partitions_count(membership->roster.held) : STORE_PARTITIONS;
        if (!membership || (membership->looked == fleet->postings && membership->balanced)) continue;
        if (!membership->trouble.code) membership->commons->nudge(membership->commons);
        behind = engine;
    }
    /* With a virtual clock no other process can be a living member, so the rest will come. */
    bool lacks_any = held < STORE_PARTITIONS && fleet->engines[0]->options.virtual_time;
    return behind ? behind : lacks_any ? fleet->engines[0] : NULL;
}

static struct engine *find_busy(const struct fleet *fleet) {
    EACH_ENGINE(engine, fleet) if (!is_quiet(engine) || engine->failure.code) return engine;
    return find_behind(fleet);
}

static bool has_failed(const struct fleet *fleet) {
    EACH_ENGINE(engine, fleet) if (engine->failure_told) return true;
    return false;
}

static bool attend(const struct fleet *fleet) {
    EACH_ENGINE(engine, fleet) {
        if (!engine->unattended) continue;
        unlock_all_but(fleet, engine);
        errands_attend(engine);
        lock_all_again(fleet, engine);
        return true;
    }
    return false;
}

enum engine_waited engine_wait(struct engine *engine, const bool *done, int64_t until_ms) {
    const struct fleet *fleet = engine->fleet;
    enum engine_waited waited = until_ms == NEVER_MS ? ENGINE_STUCK : ENGINE_IDLE;
    lock_all(fleet);
    EACH_ENGINE(each, fleet) each->waiters++;
    while (!(done && *done) && !has_failed(fleet)) {
        struct engine *busy = find_busy(fleet);
        if (busy) {
            wait_for(fleet, busy, NEVER_MS);
        } else if (!attend(fleet) && !go_on(fleet, until_ms)) {
            break;
        }
    }
    if (has_failed(fleet)) waited = ENGINE_FAILED;
    if (done && *done) waited = ENGINE_DONE;
    EACH_ENGINE(each, fleet) each->waiters--;
    unlock_all_but(fleet, NULL);
    return waited;
}
