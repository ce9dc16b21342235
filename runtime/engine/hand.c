/* The engine's threads. There is one for each role. A worker's thread that would wake another worker and then
 * sleep takes that one's role instead, and leaves it its own. So a chain of calls between two workers stays
 * on one thread and in one cache, while workers that all have work run side by side. The keeper does not
 * trade: with many clients that costs more than it saves. */
#include "base/thread.h"
#include "engine/parts.h"

void wake_signal(struct engine *engine, struct role *role) {
    struct wakes *wakes = &engine->wakes;
    if (!role->hand || !role->hand->asleep) return;
    role->hand->asleep = false;
    if (wakes->deferred && wakes->count < COUNT_OF(wakes->hands)) {
        wakes->hands[wakes->count++] = role->hand;
    } else {
        pthread_cond_signal(&role->hand->wake);
    }
}

void wake_and_unlock(struct engine *engine) {
    struct wakes wakes = engine->wakes;
    engine->wakes.deferred = false;
    engine->wakes.count = 0;
    pthread_mutex_unlock(&engine->lock);
    for (unsigned i = 0; i < wakes.count; i++) pthread_cond_signal(&wakes.hands[i]->wake);
}

static void assign(struct hand *hand, struct role *role) {
    hand->role = role;
    role->hand = hand;
}

/* Takes a hand that has a worker off those that are to be woken; NULL if there is none. */
static struct hand *spare_a_wake(struct wakes *wakes) {
    for (unsigned i = 0; i < wakes->count; i++) {
        struct hand *sleeper = wakes->hands[i];
        if (!sleeper->role->worker) continue;
        wakes->hands[i] = wakes->hands[--wakes->count];
        return sleeper;
    }
    return NULL;
}

/* The sleeper need not know, unless the role that it gets is due before it would wake. */
static void trade(struct hand *hand, struct hand *sleeper, int64_t until_ms) {
    struct role *left = hand->role;
    assign(hand, sleeper->role);
    assign(sleeper, left);
    sleeper->asleep = true;
    if (until_ms < sleeper->until_ms) wake_signal(hand->engine, left);
}

static void doze(struct hand *hand, int64_t until_ms) {
    struct engine *engine = hand->engine;
    hand->asleep = true;
    hand->until_ms = until_ms;
    engine->wakes.deferred = false;
    if (engine->wakes.count) {
        wake_and_unlock(engine);
        pthread_mutex_lock(&engine->lock);
    }
    if (hand->asleep) clock_wait(engine, &hand->wake, until_ms);
    hand->asleep = false;
}

static int64_t serve(struct hand *hand) {
    const struct behaviour *behaviour = hand->engine->options.behaviour;
    struct worker *worker = hand->role->worker;
    if (!worker) return keeper_serve(hand->engine);
    behaviour->enter(worker->core.machine);
    hand->core = &worker->core;
    int64_t until_ms = worker_serve(worker);
    hand->core = NULL;
    behaviour->enter(NULL);
    return until_ms;
}

static void *hand_main(void *context) {
    struct hand *hand = context;
    struct engine *engine = hand->engine;
    if (hand->role->worker) core_start(&hand->role->worker->core);
    crash_watch(hand);
    pthread_mutex_lock(&engine->lock);
    for (;;) {
        int64_t until_ms = serve(hand);
        if (engine->stopping) break;
        struct hand *sleeper = hand->role->worker ? spare_a_wake(&engine->wakes) : NULL;
        if (sleeper) {
            trade(hand, sleeper, until_ms);
        } else {
            doze(hand, until_ms);
        }
    }
    wake_and_unlock(engine);
    crash_unwatch();
    if (hand->role->worker) core_close(&hand->role->worker->core);
    return NULL;
}

void hands_start(struct engine *engine) {
    unsigned workers = engine->options.workers;
    engine->hands = memory_zeroed((workers + 1) * sizeof *engine->hands);
    for (unsigned i = 0; i <= workers; i++) {
        struct hand *hand = &engine->hands[i];
        hand->engine = engine;
        pthread_cond_init(&hand->wake, NULL);
        assign(hand, i < workers ? &engine->workers[i].role : &engine->keeper);
        hand->thread = i < workers ? thread_start(hand_main, hand, "stemma-worker", THREAD_PLAIN)
                                   : thread_start(hand_main, hand, "stemma-store", THREAD_WITH_SOCKETS);
    }
}

void hands_stop(struct engine *engine) {
    struct hand *end = engine->hands + engine->options.workers + 1;
    engine->stopping = true;
    for (struct hand *hand = engine->hands; hand < end; hand++) wake_signal(engine, hand->role);
    pthread_mutex_unlock(&engine->lock);
    for (struct hand *hand = engine->hands; hand < end; hand++) pthread_join(hand->thread, NULL);
    pthread_mutex_lock(&engine->lock);
}

void hands_free(struct engine *engine) {
    for (unsigned i = 0; engine->hands && i <= engine->options.workers; i++)
        pthread_cond_destroy(&engine->hands[i].wake);
    free(engine->hands);
}
