/* A step that brings the process down would do so again after every restart. So a fatal signal appends a
 * hash of the running instance's path to a file, and one that is there three times is stalled instead of run.
 * Its incarnation would not do: a start that was never committed draws another each time. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "engine/parts.h"

enum { STRIKES = 3, MOST_WATCHED = 1024, MOST_REMEMBERED = 256, SIGNAL_STACK_BYTES = 64 << 10 };

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGABRT};
static struct sigaction earlier_actions[COUNT_OF(fatal_signals)];
static struct hand *_Atomic all_watched[MOST_WATCHED];
static _Thread_local struct hand *_Atomic *watched;
static _Thread_local void *signal_stack;

static bool note_step(const struct hand *hand) {
    const struct core *core = hand ? hand->core : NULL;
    const struct instance *running = core ? core->running : NULL;
    return running && write(hand->engine->crash_file, &running->place->hash, sizeof(uint64_t)) > 0;
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    /* A signal from another process lands on any thread. */
    for (size_t i = 0; i < COUNT_OF(all_watched); i++)
        if (info->si_code == SI_USER || &all_watched[i] == watched) note_step(all_watched[i]);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &earlier_actions[i], NULL);
    raise(number);
}

static void install_handlers(void) {
    struct sigaction action = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_ONSTACK | SA_SIGINFO};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &earlier_actions[i]);
}

/* Moves those that are there often enough to `poisoned`, and gives how many others are left. */
static size_t sort_out(uint64_t *crashes, size_t count, struct buffer *poisoned) {
    uint64_t others[MOST_REMEMBERED];
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        size_t before = 0, times = 0;
        for (size_t j = 0; j < count; j++) {
            times += crashes[j] == crashes[i];
            before += crashes[j] == crashes[i] && j < i;
        }
        if (times >= STRIKES && before == 0) buffer_append(poisoned, &crashes[i], sizeof crashes[i]);
        if (times < STRIKES && count - i < MOST_REMEMBERED / 2) others[kept++] = crashes[i];
    }
    memcpy(crashes, others, kept * sizeof *crashes);
    return kept;
}

int crash_open(struct engine *engine, struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!engine->options.folder) return 0;
    struct buffer path = {0};
    buffer_printf(&path, "%s/crashes", engine->options.folder);
    uint64_t crashes[MOST_REMEMBERED];
    int file = engine->crash_file = open(path.data, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    ssize_t size = file < 0 ? -1 : read(file, crashes, sizeof crashes);
    if (size > 0) {
        size_t kept = sort_out(crashes, (size_t)size / sizeof *crashes, &engine->poisoned);
        size = ftruncate(file, 0) ? -1 : write(file, crashes, kept * sizeof *crashes);
    }
    int rc = size < 0 ? error_set(error, STEMMA_UNAVAILABLE, "%s: %s", path.data, strerror(errno)) : 0;
    buffer_free(&path);
    pthread_once(&once, install_handlers);
    return rc;
}

void crash_close(struct engine *engine) {
    if (engine->crash_file >= 0) close(engine->crash_file);
    buffer_free(&engine->poisoned);
}

void crash_watch(struct hand *hand) {
    if (hand->engine->crash_file < 0) return;
    for (size_t i = 0; i < COUNT_OF(all_watched) && !watched; i++)
        if (atomic_compare_exchange_strong(&all_watched[i], &(struct hand *){NULL}, hand))
            watched = &all_watched[i];
    stack_t stack;
    if (sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_DISABLE)) return; /* A sanitizer has made one. */
    signal_stack = memory_alloc(SIGNAL_STACK_BYTES);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = SIGNAL_STACK_BYTES}, NULL);
}

void crash_unwatch(void) {
    if (signal_stack) sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    free(signal_stack);
    if (watched) *watched = NULL;
}
