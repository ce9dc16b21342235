/* The runtime's own threads, which leave the host's signals to the host's. */
#ifndef STEMMA_BASE_THREAD_H
#define STEMMA_BASE_THREAD_H

#include <pthread.h>

/* A write to a closed socket must not end a host that has not ignored SIGPIPE. */
enum thread_kind { THREAD_PLAIN, THREAD_WITH_SOCKETS };

pthread_t thread_start(void *(*main)(void *), void *context, const char *name, enum thread_kind kind);

#endif
