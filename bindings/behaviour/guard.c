/* Neither the allocator nor the timer's signal stops a script. Each only asks for attention, by a flag
 * and a hook; the step is judged in that hook or in guard_check, where it is safe to collect and raise. */
#include "behaviour/guard.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "behaviour/spares.h"

/* ThreadSanitizer holds a signal back until instrumented code runs, which a loop in Lua never does. */
#if defined(__SANITIZE_THREAD__)
#define IDLE_HOOK_COUNT 10000
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define IDLE_HOOK_COUNT 10000
#endif
#endif
#ifndef IDLE_HOOK_COUNT
#define IDLE_HOOK_COUNT 0
#endif

#define UNLIMITED (INT64_MAX / 8)
#define RELAXED memory_order_relaxed

enum {
    TICK_SIGNAL = SIGVTALRM,
    TICKS_PER_LIMIT = 32,
    /* The collector paces itself by the heap's size, and would never rest on a tiny one. These bytes are
     * never touched, so they cost no memory. */
    BALLAST_BYTES = 2 << 20,
    RESET_STACK_BYTES = 256 << 10,
};

struct guard {
    /* Bytes that the step may still take. Freeing older garbage never raises it above the allowance. */
    int64_t headroom, allowance;
    int64_t alarm; /* The headroom below which it is time to collect, and see what is really held. */
    _Atomic(lua_State *) running;
    atomic_bool ticked, attention;
    _Atomic(enum verdict) verdict;
    unsigned slack;
    uint64_t serial;
    size_t growth_bytes;

    struct spares spares;

    uint64_t timed_serial; /* The step that the next three are about. */
    int64_t first_look_ns, last_look_ns, longest_gap_ns;

    int64_t step_ms, step_bytes;
    uintptr_t reset_frame; /* Of the outermost guard_reset under way. */
    lua_State *L;
    char where[LUA_IDSIZE + 16];
};

static _Thread_local struct watchdog {
    _Atomic(struct guard *) guard;
    timer_t timer;
    int64_t step_ms; /* What the timer is set for; 0 while there is none. */
} watchdog;

static void on_hook(lua_State *L, lua_Debug *event);

static struct guard *guard_of(lua_State *L) {
    void *guard;
    lua_getallocf(L, &guard);
    return guard;
}

static void ask_attention(struct guard *guard) {
    lua_State *running = atomic_load_explicit(&guard->running, RELAXED);
    atomic_store_explicit(&guard->attention, true, RELAXED);
    if (running && !guard_is_spoiled(running)) lua_sethook(running, on_hook, LUA_MASKCOUNT, 1);
}

static void rest_hook(lua_State *L) {
    lua_sethook(L, on_hook, IDLE_HOOK_COUNT ? LUA_MASKCOUNT : 0, IDLE_HOOK_COUNT);
}

static void on_tick(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    if (info->si_code != SI_TIMER) return;
    struct guard *guard =
        atomic_load_explicit(&((struct watchdog *)info->si_value.sival_ptr)->guard, RELAXED);
    /* A short step that one tick happens to hit is left alone. */
    if (guard && atomic_exchange_explicit(&guard->ticked, true, RELAXED)) ask_attention(guard);
}

static void *refuse(struct guard *guard) {
    if (!atomic_load_explicit(&guard->running, RELAXED)) memory_exhausted();
    if (!guard->verdict) guard->verdict = VERDICT_MEMORY;
    ask_attention(guard);
    return NULL;
}

static void give_back(struct guard *guard, size_t bytes) {
    int64_t headroom = guard->headroom + (int64_t)bytes;
    guard->headroom = headroom < guard->allowance ? headroom : guard->allowance;
}

static __attribute__((noinline)) void *reallocate(struct guard *guard, void *block, size_t old_size,
                                                  size_t size) {
    if (size <= old_size) {
        give_back(guard, old_size - size);
        return memory_resize(block, spare_size(size));
    }
    int64_t growth = (int64_t)(size - old_size), headroom = guard->headroom - growth;
    if (UNLIKELY(headroom < guard->alarm)) {
        /* Part of it may be garbage, so there is some credit until the next safe point. */
        if (growth > guard->allowance || headroom < -2 * guard->allowance) return refuse(guard);
        if (!atomic_load_explicit(&guard->attention, RELAXED)) ask_attention(guard);
    }
    /* Spares of other sizes would otherwise keep their room for ever. */
    if (size <= SPARE_LARGEST && guard->spares.bytes + size > SPARES_MOST_BYTES) spares_free(&guard->spares);
    block = block ? realloc(block, spare_size(size)) : malloc(spare_size(size));
    if (UNLIKELY(!block)) return refuse(guard);
    guard->headroom = headroom;
    return block;
}

static __attribute__((noinline)) void *release(void *block) {
    free(block);
    return NULL;
}

/* Whatever it calls, it calls last, so that it needs no frame of its own. */
static void *allocate(void *context, void *block, size_t old_size, size_t size) {
    struct guard *guard = context;
    if (size == 0) {
        if (!block) return NULL;
        give_back(guard, old_size);
        return spares_keep(&guard->spares, block, old_size) ? NULL : release(block);
    }
    if (block) return reallocate(guard, block, old_size, size);
    int64_t headroom = guard->headroom - (int64_t)size;
    block = LIKELY(headroom >= guard->alarm) ? spares_take(&guard->spares, size) : NULL;
    if (!block) return reallocate(guard, NULL, 0, size);
    guard->headroom = headroom;
    return block;
}

/* The longest gap between two looks is not counted: it may be the collector, going over a large heap
 * that other instances have made. */
static bool is_out_of_time(struct guard *guard) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    int64_t now_ns = now.tv_sec * 1000000000LL + now.tv_nsec;
    if (guard->timed_serial != guard->serial) {
        guard->timed_serial = guard->serial;
        guard->first_look_ns = guard->last_look_ns = now_ns;
        guard->longest_gap_ns = 0;
    }
    int64_t gap_ns = now_ns - guard->last_look_ns;
    if (gap_ns > guard->longest_gap_ns) guard->longest_gap_ns = gap_ns;
    guard->last_look_ns = now_ns;
    return (now_ns - guard->first_look_ns - guard->longest_gap_ns) / 1000000 / guard->slack >= guard->step_ms;
}

static bool is_out_of_memory(struct guard *guard, lua_State *L) {
    if (guard->headroom >= guard->alarm) return false;
    lua_gc(L, LUA_GCCOLLECT);
    /* A step that lives close to its limit would otherwise do nothing but collect. */
    int64_t alarm = guard->headroom - guard->allowance / 4;
    guard->alarm = alarm < 0 ? alarm : 0;
    return guard->headroom < 0;
}

/* Whether the step has to stop, in which case `L` is spoiled. */
static bool judge(struct guard *guard, lua_State *L) {
    bool asked = atomic_exchange_explicit(&guard->attention, false, RELAXED);
    if (!atomic_load_explicit(&guard->running, RELAXED)) return false;
    if (asked && !guard->verdict && is_out_of_time(guard)) guard->verdict = VERDICT_TIME;
    if (asked && !guard->verdict && is_out_of_memory(guard, L)) guard->verdict = VERDICT_MEMORY;
    if (!guard->verdict) return false;
    atomic_store_explicit(&guard->attention, true, RELAXED);
    lua_Debug frame;
    if (!guard->where[0] && guard_find_script(L, &frame))
        snprintf(guard->where, sizeof guard->where, "%s:%d: ", frame.short_src, frame.currentline);
    if (L != guard->L) guard_spoil(L);
    return true;
}

/* Lua takes this text for a memory error, which alone skips message handlers. Called from a hook, a
 * script's handler would run with hooks off, beyond our reach. */
static void raise_verdict(lua_State *L) {
    lua_pushliteral(L, "not enough memory");
    lua_error(L);
}

/* Runs before every instruction, so catching the error gains a script nothing. */
static void on_spoiled_hook(lua_State *L, lua_Debug *event) {
    (void)event;
    if (!lua_isyieldable(L)) raise_verdict(L);
    lua_yield(L, 0);
}

static void on_hook(lua_State *L, lua_Debug *event) {
    rest_hook(L);
    if (judge(guard_of(L), L)) on_spoiled_hook(L, event);
}

void guard_spoil(lua_State *coroutine) {
    if (!guard_is_spoiled(coroutine)) lua_sethook(coroutine, on_spoiled_hook, LUA_MASKCOUNT, 1);
}

bool guard_is_spoiled(lua_State *coroutine) { return lua_gethook(coroutine) == on_spoiled_hook; }

void guard_check(lua_State *L) {
    struct guard *guard = guard_of(L);
    if (UNLIKELY(atomic_load_explicit(&guard->attention, RELAXED)) && judge(guard, L)) raise_verdict(L);
}

void guard_charge(lua_State *L, size_t bytes) {
    struct guard *guard = guard_of(L);
    guard->headroom -= (int64_t)bytes;
    if (UNLIKELY(guard->headroom < guard->alarm)) ask_attention(guard);
    guard_check(L);
}

void guard_foresee(lua_State *L, int64_t bytes) {
    struct guard *guard = guard_of(L);
    /* A live step may have passed only because older garbage was freed meanwhile, and replay must too. */
    if (guard->headroom < bytes && guard->slack == 1 && !guard->verdict) {
        lua_gc(L, LUA_GCCOLLECT);
        if (guard->headroom < bytes) refuse(guard);
    }
    guard_check(L);
}

static void allow(struct guard *guard, int64_t bytes) {
    guard->headroom = guard->allowance = bytes;
    guard->alarm = 0;
}

void guard_begin(struct guard *guard, lua_State *root, unsigned slack) {
    allow(guard, guard->step_bytes * slack);
    guard->slack = slack;
    guard->serial++;
    guard->where[0] = '\0';
    atomic_store_explicit(&guard->verdict, VERDICT_NONE, RELAXED);
    atomic_store_explicit(&guard->ticked, false, RELAXED);
    atomic_store_explicit(&guard->attention, false, RELAXED);
    atomic_store_explicit(&guard->running, root, RELAXED);
}

enum verdict guard_end(struct guard *guard) {
    enum verdict verdict = atomic_load_explicit(&guard->verdict, RELAXED);
    /* A refused allocation may have ended the resume before any hook ran. */
    if (UNLIKELY(verdict)) judge(guard, atomic_load_explicit(&guard->running, RELAXED));
    atomic_store_explicit(&guard->running, NULL, RELAXED);
    guard->growth_bytes = (size_t)(guard->allowance - guard->headroom);
    allow(guard, UNLIMITED);
    return verdict;
}

size_t guard_growth_bytes(const struct guard *guard) { return guard->growth_bytes; }

const char *guard_where(const struct guard *guard) { return guard->where; }

uint64_t guard_serial(const struct guard *guard) { return guard->serial; }

bool guard_find_script(lua_State *L, lua_Debug *frame) {
    for (int level = 0; lua_getstack(L, level, frame); level++)
        if (lua_getinfo(L, "Sl", frame) && frame->currentline > 0) return true;
    return false;
}

static void enter(struct guard *guard, lua_State *L, lua_State *coroutine) {
    guard_check(L);
    atomic_store_explicit(&guard->running, coroutine, RELAXED);
}

static void leave(struct guard *guard, lua_State *L, lua_State *coroutine) {
    atomic_store_explicit(&guard->running, L, RELAXED);
    if (UNLIKELY(atomic_load_explicit(&guard->verdict, RELAXED))) judge(guard, coroutine);
    guard_check(L);
}

int guard_resume(lua_State *L, lua_State *coroutine, int arguments, int *results) {
    struct guard *guard = guard_of(L);
    enter(guard, L, coroutine);
    int status = lua_resume(coroutine, L, arguments, results);
    leave(guard, L, coroutine);
    return status;
}

int guard_reset(lua_State *L, lua_State *coroutine) {
    struct guard *guard = guard_of(L);
    /* Before 5.4.5, Lua does not count the C stack of resets whose __close handlers reset others. */
    uintptr_t outermost = guard->reset_frame, frame = (uintptr_t)__builtin_frame_address(0);
    if (outermost && outermost - frame > RESET_STACK_BYTES) {
        lua_pushliteral(L, "C stack overflow");
        lua_error(L);
    }
    enter(guard, L, coroutine);
    if (!outermost) guard->reset_frame = frame;
    int status = lua_resetthread(coroutine);
    guard->reset_frame = outermost;
    leave(guard, L, coroutine);
    return status;
}

/* The kernel is the watchdog: a timer on this thread's CPU clock, which stands still while it is idle. */
static void start_timer(int64_t step_ms) {
    struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(TICK_SIGNAL, &action, NULL);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, TICK_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);

    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL, .sigev_value.sival_ptr = &watchdog};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &watchdog.timer)) memory_exhausted();
    int64_t period_ms = step_ms / TICKS_PER_LIMIT;
    struct timespec period = {.tv_nsec = 1000000 * (period_ms < 1 ? 1 : period_ms > 100 ? 100 : period_ms)};
    timer_settime(watchdog.timer, 0, &(struct itimerspec){period, period}, NULL);
    watchdog.step_ms = step_ms;
}

static void stop_timer(void) {
    atomic_store_explicit(&watchdog.guard, NULL, RELAXED);
    if (watchdog.step_ms) timer_delete(watchdog.timer);
    watchdog.step_ms = 0;
}

void guard_adopt(struct guard *guard) {
    if (guard && guard->step_ms != watchdog.step_ms) {
        stop_timer();
        start_timer(guard->step_ms);
    }
    atomic_store_explicit(&watchdog.guard, guard, RELAXED);
}

struct guard *guard_open(const struct limits *limits, lua_State **L) {
    struct guard *guard = memory_zeroed(sizeof *guard);
    guard->step_ms = limits->step_ms;
    guard->step_bytes =
        limits->step_bytes < UNLIMITED / 1024 ? (int64_t)limits->step_bytes : UNLIMITED / 1024;
    allow(guard, UNLIMITED);
    *L = guard->L = lua_newstate(allocate, guard);
    rest_hook(*L);
    lua_newuserdatauv(*L, BALLAST_BYTES, 0);
    lua_rawsetp(*L, LUA_REGISTRYINDEX, guard);
    lua_gc(*L, LUA_GCGEN, 0, 0);
    guard_adopt(guard);
    return guard;
}

void guard_close(struct guard *guard) {
    stop_timer();
    lua_close(guard->L);
    spares_free(&guard->spares);
    free(guard);
}
