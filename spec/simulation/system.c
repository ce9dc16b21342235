/* What the product gets in place of the system's threads, clocks and randomness. CMakeLists.txt has the
 * linker put each function here in the place of the one that it is named after. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "base/memory.h"
#include "scheduler.h"

int __wrap_pthread_create(pthread_t *thread, const void *attributes, void *(*main)(void *), void *context) {
    (void)attributes;
    *thread = (pthread_t)sim_spawn(sim_host(), main, context);
    return 0;
}

int __wrap_pthread_join(pthread_t thread, void **result) {
    void *given = sim_join((struct strand *)thread);
    if (result) *result = given;
    return 0;
}

/* The threads have no names or signals, and a step has no timer. */
int __wrap_pthread_setname_np(void) { return 0; }
int __wrap_pthread_sigmask(void) { return 0; }
int __wrap_timer_create(void) { return 0; }
int __wrap_timer_settime(void) { return 0; }
int __wrap_timer_delete(void) { return 0; }

/* A mutex or a semaphore, laid over the system's own, of which every initializer leaves these bytes zero. */
struct gate {
    int taken, waiters;
};

static void take(void *memory) {
    struct gate *gate = memory;
    sim_preempt();
    for (gate->waiters++; gate->taken > 0;) sim_wait(gate, NEVER_US, false);
    gate->waiters--;
    gate->taken++;
}

static void give(void *memory) {
    struct gate *gate = memory;
    gate->taken--;
    if (gate->waiters) sim_wake(gate, true);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) { return take(mutex), 0; }
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex) { return give(mutex), sim_preempt(), 0; }
int __wrap_pthread_mutex_destroy(void) { return 0; }

int __wrap_sem_init(struct gate *gate, int shared, unsigned value) {
    (void)shared;
    *gate = (struct gate){.taken = 1 - (int)value};
    return 0;
}
int __wrap_sem_wait(sem_t *semaphore) { return take(semaphore), 0; }
int __wrap_sem_post(sem_t *semaphore) { return give(semaphore), sim_preempt(), 0; }

static bool is_wall(clockid_t clock) { return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE; }

int __wrap_pthread_cond_init(clockid_t *condition, const pthread_condattr_t *attributes) {
    *condition = CLOCK_REALTIME;
    return attributes ? pthread_condattr_getclock(attributes, condition) : 0;
}
int __wrap_pthread_cond_destroy(void) { return 0; }
int __wrap_pthread_cond_broadcast(void *condition) { return sim_wake(condition, true), 0; }
int __wrap_pthread_cond_signal(void *condition) { return sim_wake(condition, false), 0; }

int __wrap_pthread_cond_clockwait(void *condition, void *mutex, clockid_t clock,
                                  const struct timespec *until) {
    bool ends = until && until->tv_sec < NEVER_US / SECOND / 2;
    give(mutex);
    bool woken = sim_wait(condition, ends ? until->tv_sec * SECOND + (until->tv_nsec + 999) / 1000 : NEVER_US,
                          is_wall(clock));
    take(mutex);
    return woken ? 0 : ETIMEDOUT;
}
int __wrap_pthread_cond_timedwait(clockid_t *condition, void *mutex, const struct timespec *until) {
    return __wrap_pthread_cond_clockwait(condition, mutex, *condition, until);
}
int __wrap_pthread_cond_wait(clockid_t *condition, void *mutex) {
    return __wrap_pthread_cond_timedwait(condition, mutex, NULL);
}

int __wrap_sched_yield(void) { return sim_sleep(0), 0; }
void __wrap_g_usleep(unsigned long duration_us) { sim_sleep((int64_t)duration_us); }

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    sim_preempt();
    int64_t now_us = is_wall(clock) ? sim_wall_us() : clock == CLOCK_THREAD_CPUTIME_ID ? 0 : sim_now_us();
    *now = (struct timespec){now_us / SECOND, now_us % SECOND * 1000};
    return 0;
}
time_t __wrap_time(void) { return sim_wall_us() / SECOND; }
int64_t __wrap_g_get_real_time(void) { return sim_wall_us(); }
int64_t __wrap_g_get_monotonic_time(void) { return sim_now_us(); }
uint64_t __wrap_uv_hrtime(void) { return (uint64_t)sim_now_us() * 1000; }

int __wrap_uv_random(void *loop, void *request, unsigned char *bytes, size_t size) {
    (void)loop, (void)request;
    while (size--) *bytes++ = (unsigned char)sim_random();
    return 0;
}
