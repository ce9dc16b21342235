#include "cli/interrupt.h"

#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

static struct {
    struct node *node;
    pthread_t thread;
    sem_t signalled;
    pthread_mutex_t lock; /* So that an interruption is raised, or cleared, as a whole. */
    atomic_bool pending, released;
    int descriptor;
} catcher = {.lock = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};

static void on_signal(int number) {
    (void)number;
    sem_post(&catcher.signalled);
}

/* A thread, because a signal handler may not take the node's lock. */
static void *relay(void *unused) {
    while (!catcher.released) {
        if (sem_wait(&catcher.signalled) != 0 || catcher.released) continue;
        pthread_mutex_lock(&catcher.lock);
        if (!catcher.pending)
            fputc('\n', stderr); /* The cursor is behind a "^C", or in a line being edited. */
        catcher.pending = true;
        if (catcher.node) node_interrupt(catcher.node, &(struct error){STEMMA_CANCELLED, "interrupted"});
        eventfd_write(catcher.descriptor, 1);
        pthread_mutex_unlock(&catcher.lock);
    }
    return unused;
}

void interrupt_catch(struct node *node) {
    catcher.node = node;
    catcher.descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sem_init(&catcher.signalled, 0, 0);
    pthread_create(&catcher.thread, NULL, relay, NULL);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
}

void interrupt_release(void) {
    signal(SIGINT, SIG_DFL);
    catcher.released = true;
    sem_post(&catcher.signalled);
    pthread_join(catcher.thread, NULL);
    close(catcher.descriptor);
    catcher.descriptor = -1;
}

bool interrupt_is_pending(void) { return catcher.pending; }

void interrupt_clear(void) {
    if (!catcher.pending) return;
    eventfd_t count;
    pthread_mutex_lock(&catcher.lock);
    catcher.pending = false;
    if (catcher.node) node_carry_on(catcher.node);
    eventfd_read(catcher.descriptor, &count);
    pthread_mutex_unlock(&catcher.lock);
}

int interrupt_descriptor(void) { return catcher.descriptor; }

bool interrupt_sleep(int duration_ms) {
    poll(&(struct pollfd){.fd = catcher.descriptor, .events = POLLIN}, 1, duration_ms);
    return !catcher.pending;
}
