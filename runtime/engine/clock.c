#include <time.h>

#include "engine/parts.h"

static int64_t read_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

int64_t clock_steady_ms(void) { return read_ms(CLOCK_MONOTONIC); }

int64_t clock_real_ms(const struct engine *engine) {
    return engine->roster ? engine->origin_ms + clock_steady_ms() : read_ms(CLOCK_REALTIME);
}

int64_t clock_coarse_ms(void) { return read_ms(CLOCK_REALTIME_COARSE); }

/* A lone node waits by the wall clock, so it ends on time also when that is set. */
void clock_wait(struct engine *engine, pthread_cond_t *condition, int64_t until_real_ms) {
    if (until_real_ms == NEVER_MS) {
        pthread_cond_wait(condition, &engine->lock);
        return;
    }
    int64_t until_ms = until_real_ms - engine->origin_ms;
    struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    pthread_cond_clockwait(condition, &engine->lock, engine->roster ? CLOCK_MONOTONIC : CLOCK_REALTIME,
                           &until);
}

int64_t engine_now_ms(struct engine *engine) {
    return engine->options.virtual_time ? engine->virtual_ms : clock_real_ms(engine);
}
