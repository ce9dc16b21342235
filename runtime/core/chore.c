/* Work that is paced by real time, also when the clock is virtual: patrols, and sweeps of stale roll-ups. */
#include "core/parts/deadlock.h"

/* A change is passed on sooner than it is first sent, so that a deep tree lags little more than a flat one.
 */
static const int64_t sweep_periods_ms[PACE_COUNT] = {[PACE_OWN] = 200, [PACE_RELAY] = 10};

/* Whether it is time. It starts the wait once there is work, and `*due_ms` is 0 while there is none. */
static bool is_due(int64_t *due_ms, bool has_work, int64_t period_ms, int64_t real_ms, bool idle) {
    if (!has_work || idle || (*due_ms && *due_ms <= real_ms)) {
        *due_ms = 0;
        return has_work;
    }
    if (!*due_ms || *due_ms > real_ms + period_ms)
        *due_ms = real_ms + period_ms; /* Or the clock was set back. */
    return false;
}

bool core_do_chores(struct core *core, int64_t real_ms, bool idle, uint64_t changes) {
    bool any = is_due(&core->patrol_ms, core->suspects.size, CORE_PATROL_MS, real_ms, idle) &&
               probe_patrol(core, idle, changes);
    for (size_t pace = 0; pace < PACE_COUNT; pace++) {
        struct sweep *sweep = &core->sweeps[pace];
        if (sweep->left || !is_due(&sweep->due_ms, sweep->count, sweep_periods_ms[pace], real_ms, idle))
            continue;
        sweep->left = sweep->count;
        any = true;
    }
    return any;
}

static int64_t next_ms(int64_t soonest_ms, int64_t *due_ms, bool has_work, int64_t period_ms,
                       int64_t real_ms) {
    if (has_work && !*due_ms) *due_ms = real_ms + period_ms;
    return has_work && *due_ms < soonest_ms ? *due_ms : soonest_ms;
}

int64_t core_next_chore_ms(struct core *core, int64_t real_ms) {
    int64_t soonest_ms = next_ms(NEVER_MS, &core->patrol_ms, core->suspects.size, CORE_PATROL_MS, real_ms);
    for (size_t pace = 0; pace < PACE_COUNT; pace++)
        soonest_ms = next_ms(soonest_ms, &core->sweeps[pace].due_ms, core->sweeps[pace].count,
                             sweep_periods_ms[pace], real_ms);
    return soonest_ms;
}
