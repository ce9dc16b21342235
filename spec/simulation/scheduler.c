#include "scheduler.h"

#include <errno.h>
#include <link.h>
#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/hash.h"
#include "trace.h"

#ifndef __SANITIZE_ADDRESS__
#define __sanitizer_start_switch_fiber(saved, stack, size) ((void)(stack), (void)(size))
#define __sanitizer_finish_switch_fiber(saved, stack, size)
#endif

#define STACKS ((char *)0x200000000000) /* Lua seeds its hashes with an address on the stack. */
enum { STACK_BYTES = 4 << 20, MOST_STRANDS = 1024, LOCALS_BYTES = 512, MOST_SWITCHES = 20000000 };

struct strand {
    struct host *host;
    void *(*main)(void *);
    void *context; /* And then its result. */
    bool done;

    const void *awaited;
    int64_t until_us;
    bool by_wall;

    char *stack;
    bool begun;
    jmp_buf jump;
    char locals[LOCALS_BYTES];
};

static struct strand *strands[MOST_STRANDS], *current, *driver;
static char *spare_stacks[MOST_STRANDS];
static size_t strand_count, spare_count, stack_count;
static int64_t now_us, preemption_odds, stall_odds, switch_us;
static uint64_t random_seed, draws, switches;
static jmp_buf after_run;
static const void *first_stack;
static size_t first_stack_bytes;

/* The program's _Thread_local variables, of which each fiber has its own. */
static struct {
    char *data;
    size_t size;
    char fresh[LOCALS_BYTES];
} locals;

struct host *sim_host(void) {
    return current->host;
}
int64_t sim_now_us(void) { return now_us; }
uint64_t sim_random(void) { return hash_mix(random_seed, ++draws); }

static int64_t due_us(const struct strand *strand) {
    int64_t due = strand->until_us;
    if (strand->by_wall && due != NEVER_US) due -= EPOCH_US + strand->host->skew_us;
    return due > strand->host->frozen_until_us ? due : strand->host->frozen_until_us;
}

static struct strand *choose(void) {
    struct strand *ready[MOST_STRANDS], *soonest = NULL;
    int64_t count = 0, soonest_us = NEVER_US;
    now_us += 1 + sim_below(switch_us);
    for (size_t i = 0; i < strand_count; i++) {
        int64_t due = due_us(strands[i]);
        if (due <= now_us) ready[count++] = strands[i];
        if (due < soonest_us) soonest = strands[i], soonest_us = due;
    }
    if (!soonest) sim_fail("every thread waits for ever");
    if (++switches > MOST_SWITCHES) sim_fail("the threads never come to rest");
    if (count) return ready[sim_below(count)];
    now_us = soonest_us;
    return soonest;
}

static void retire(size_t index) {
    spare_stacks[spare_count++] = strands[index]->stack;
    strands[index] = strands[--strand_count];
}

static void begin(void);

/* swapcontext would make a system call each time. */
static _Noreturn void enter(struct strand *strand) {
    current = strand;
    trace_mix((uint64_t)now_us);
    if (locals.size) memcpy(locals.data, strand->locals, locals.size);
    __sanitizer_start_switch_fiber(NULL, strand->stack, STACK_BYTES);
    if (strand->begun) _longjmp(strand->jump, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = current->stack, .ss_size = STACK_BYTES};
    makecontext(&context, begin, 0);
    setcontext(&context);
    abort();
}

static void begin(void) {
    struct strand *self = current;
    __sanitizer_finish_switch_fiber(NULL, self == driver ? &first_stack : NULL,
                                    self == driver ? &first_stack_bytes : NULL);
    self->begun = true;
    self->context = self->main(self->context);
    self->done = true;
    if (self == driver) {
        __sanitizer_start_switch_fiber(NULL, first_stack, first_stack_bytes);
        _longjmp(after_run, 1);
    }
    sim_wake(self, true);
    for (size_t i = strand_count; i--;)
        if (strands[i] == self) retire(i);
    enter(choose());
}

static void switch_to(struct strand *next) {
    int error = errno;
    if (locals.size) memcpy(current->locals, locals.data, locals.size);
    if (_setjmp(current->jump) == 0) enter(next);
    __sanitizer_finish_switch_fiber(NULL, NULL, NULL);
    errno = error;
}

bool sim_wait(const void *address, int64_t until_us, bool by_wall) {
    current->awaited = address;
    current->until_us = until_us;
    current->by_wall = by_wall;
    struct strand *next = choose();
    if (next != current) switch_to(next);
    bool woken = !current->awaited;
    current->awaited = NULL;
    return woken;
}

void sim_wake(const void *address, bool all) {
    size_t first = all ? 0 : (size_t)sim_below((int64_t)strand_count);
    for (size_t i = 0; i < strand_count; i++) {
        struct strand *strand = strands[first + i < strand_count ? first + i : first + i - strand_count];
        if (strand->awaited != address) continue;
        strand->awaited = NULL;
        strand->until_us = 0;
        if (!all) return;
    }
}

void sim_sleep(int64_t duration_us) { sim_wait(NULL, now_us + duration_us, false); }

void sim_preempt(void) {
    if (sim_one_in(preemption_odds)) sim_sleep(sim_one_in(stall_odds) ? sim_below(20 * MS) : 0);
}

struct strand *sim_spawn(struct host *host, void *(*main)(void *), void *context) {
    if (strand_count == MOST_STRANDS) sim_fail("there are too many threads");
    struct strand *strand = strands[strand_count++] = memory_alloc(sizeof *strand);
    *strand = (struct strand){.host = host, .main = main, .context = context};
    strand->stack = spare_count ? spare_stacks[--spare_count] : STACKS + stack_count++ * STACK_BYTES;
    memcpy(strand->locals, locals.fresh, LOCALS_BYTES);
    return strand;
}

void *sim_join(struct strand *strand) {
    while (!strand->done) sim_wait(strand, NEVER_US, false);
    return strand->context;
}

void sim_kill(struct host *host) {
    host->dead = true;
    for (size_t i = strand_count; i--;)
        if (strands[i]->host == host) retire(i);
    if (current->host == host) enter(choose());
}

static int find_locals(struct dl_phdr_info *program, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int i = 0; i < program->dlpi_phnum; i++)
        if (program->dlpi_phdr[i].p_type == PT_TLS) locals.size = program->dlpi_phdr[i].p_memsz;
    locals.data = program->dlpi_tls_data;
    if (locals.size > LOCALS_BYTES) sim_fail("LOCALS_BYTES is less than %zu", locals.size);
    if (locals.size) memcpy(locals.fresh, locals.data, locals.size);
    return 1; /* The rest are libraries. */
}

static void set_up(void) {
    if (mmap(STACKS, (size_t)MOST_STRANDS * STACK_BYTES, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_FIXED, -1, 0) == MAP_FAILED)
        memory_exhausted();
    dl_iterate_phdr(find_locals, NULL);
}

void sim_run(uint64_t seed, void *(*main)(void *), void *context) {
    static struct host host;
    if (!driver) set_up();
    random_seed = hash_mix(seed, 0);
    preemption_odds = 2 << sim_below(6);
    stall_odds = 8 << sim_below(8);
    switch_us = 4 << sim_below(5);
    strand_count = 0;
    driver = sim_spawn(&host, main, context);
    if (_setjmp(after_run) == 0) enter(driver);
    __sanitizer_finish_switch_fiber(NULL, NULL, NULL);
}
