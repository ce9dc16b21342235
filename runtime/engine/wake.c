/* Waking a thread takes microseconds. Under the lock, all the others would wait for that, and the one that is
 * woken would often find the lock taken and go back to sleep. */
#include "engine/parts.h"

void wake_signal(struct engine *engine, pthread_cond_t *condition) {
    struct wakes *wakes = &engine->wakes;
    if (wakes->deferred && wakes->count < COUNT_OF(wakes->conditions)) {
        wakes->conditions[wakes->count++] = condition;
    } else {
        pthread_cond_signal(condition);
    }
}

void wake_and_unlock(struct engine *engine) {
    struct wakes wakes = engine->wakes;
    engine->wakes.deferred = false;
    engine->wakes.count = 0;
    pthread_mutex_unlock(&engine->lock);
    for (unsigned i = 0; i < wakes.count; i++) pthread_cond_signal(wakes.conditions[i]);
}

void wake_deferred(struct engine *engine) {
    engine->wakes.deferred = false;
    if (engine->wakes.count == 0) return;
    wake_and_unlock(engine);
    pthread_mutex_lock(&engine->lock);
}
