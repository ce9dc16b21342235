#include "base/thread.h"

#include <locale.h>
#include <signal.h>

#include "base/memory.h"

enum { STACK_BYTES = 8 << 20 };

struct start {
    void *(*main)(void *);
    void *context;
};

/* Under a host's locale, Lua would write numbers and compare strings otherwise than the journal has it. */
static void *begin(void *argument) {
    struct start start = *(struct start *)argument;
    free(argument);
    locale_t plain = memory_checked(newlocale(LC_ALL_MASK, "C", NULL));
    uselocale(plain);
    void *result = start.main(start.context);
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(plain);
    return result;
}

pthread_t thread_start(void *(*main)(void *), void *context, const char *name, enum thread_kind kind) {
    static const int host_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH, SIGCHLD};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(host_signals); i++) sigaddset(&blocked, host_signals[i]);
    if (kind == THREAD_WITH_SOCKETS) sigaddset(&blocked, SIGPIPE);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    struct start *start = memory_alloc(sizeof *start);
    *start = (struct start){main, context};
    if (pthread_create(&thread, &attributes, begin, start)) memory_exhausted();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    pthread_setname_np(thread, name);
    return thread;
}
