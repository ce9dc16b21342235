/* Threads as fibers on one real thread, and the time that they share. The seed alone decides which runs next
 * and how long anything takes. */
#ifndef SIMULATION_SCHEDULER_H
#define SIMULATION_SCHEDULER_H

#include <stdbool.h>
#include <stdint.h>

#define NEVER_US INT64_MAX
#define EPOCH_US INT64_C(1893974400000000) /* 2030-01-07, which is when each run begins. */
enum { MS = 1000, SECOND = 1000 * MS };

/* One life of an operating system's process. */
struct host {
    unsigned number; /* Of its node; 0 for the driver. */
    bool dead;
    int64_t frozen_until_us;
    int64_t skew_us; /* By how much its wall clock is ahead. */
};

struct strand;

/* Runs `main` as the driver, until it returns. */
void sim_run(uint64_t seed, void *(*main)(void *), void *context);
struct strand *sim_spawn(struct host *host, void *(*main)(void *), void *context);
void *sim_join(struct strand *strand);
/* As by `kill -9`: none of its threads runs again, and none tidies up. The caller may be one of them. */
void sim_kill(struct host *host);

struct host *sim_host(void);
int64_t sim_now_us(void); /* Since the run began. */
static inline int64_t sim_wall_us(void) { return EPOCH_US + sim_now_us() + sim_host()->skew_us; }

/* False if the time has come instead, which is by the host's wall clock if `by_wall`. */
bool sim_wait(const void *address, int64_t until_us, bool by_wall);
void sim_wake(const void *address, bool all);
void sim_sleep(int64_t duration_us);
/* A point at which another thread may get its turn. */
void sim_preempt(void);

uint64_t sim_random(void);
static inline int64_t sim_below(int64_t bound) { return (int64_t)(sim_random() % (uint64_t)bound); }
static inline bool sim_one_in(int64_t odds) { return sim_below(odds) == 0; }

#endif
