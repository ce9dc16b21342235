#include "base/thread.h"

#include <signal.h>

#include "base/memory.h"

enum { STACK_BYTES = 8 << 20 };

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
    if (pthread_create(&thread, &attributes, main, context)) memory_exhausted();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    pthread_setname_np(thread, name);
    return thread;
}
