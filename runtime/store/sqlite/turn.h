/* A lock that goes to those who wait in the order that they came. With a plain mutex, a long job that lets
 * go between slices takes it straight back, and commits starve. */
#ifndef STEMMA_STORE_SQLITE_TURN_H
#define STEMMA_STORE_SQLITE_TURN_H

#include <pthread.h>
#include <stdint.h>

struct turn {
    pthread_mutex_t lock;
    pthread_cond_t passed;
    uint64_t next, serving;
};

static inline void turn_open(struct turn *turn) {
    *turn = (struct turn){.lock = PTHREAD_MUTEX_INITIALIZER, .passed = PTHREAD_COND_INITIALIZER};
}

static inline void turn_close(struct turn *turn) {
    pthread_cond_destroy(&turn->passed);
    pthread_mutex_destroy(&turn->lock);
}

static inline void turn_take(struct turn *turn) {
    pthread_mutex_lock(&turn->lock);
    for (uint64_t mine = turn->next++; turn->serving != mine;) pthread_cond_wait(&turn->passed, &turn->lock);
    pthread_mutex_unlock(&turn->lock);
}

static inline void turn_end(struct turn *turn) {
    pthread_mutex_lock(&turn->lock);
    turn->serving++;
    pthread_cond_broadcast(&turn->passed);
    pthread_mutex_unlock(&turn->lock);
}

#endif
