/* Notices when a named store is away, for a node that is no member of a cluster and so has no beats. */
#include <time.h>

#include "base/thread.h"
#include "store/named/parts.h"

enum { PERIOD_NS = 500000000, SECOND_NS = 1000000000 };

struct lookout {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool stops;
    struct error trouble;
};

/* With the lock. False once it is to stop. */
static bool rest(struct lookout *lookout) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + PERIOD_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + PERIOD_NS) % SECOND_NS;
    if (!lookout->stops) pthread_cond_clockwait(&lookout->wake, &lookout->lock, CLOCK_MONOTONIC, &until);
    return !lookout->stops;
}

static void *look_out(void *context) {
    struct named *self = context;
    struct lookout *lookout = self->lookout;
    pthread_mutex_lock(&lookout->lock);
    while (rest(lookout)) {
        struct error error;
        pthread_mutex_unlock(&lookout->lock);
        int rc = named_beat(self, &error);
        pthread_mutex_lock(&lookout->lock);
        lookout->trouble.code = STEMMA_OK;
        if (rc) error_set(&lookout->trouble, STEMMA_UNAVAILABLE, "%s", error.message);
    }
    pthread_mutex_unlock(&lookout->lock);
    return NULL;
}

static int check(struct store *store, struct error *error) {
    struct lookout *lookout = named_of(store)->lookout;
    pthread_mutex_lock(&lookout->lock);
    int rc = (int)lookout->trouble.code;
    if (rc) *error = lookout->trouble;
    pthread_mutex_unlock(&lookout->lock);
    return rc;
}

void named_start_lookout(struct named *self) {
    bool is_needed = false;
    EACH_NAMED(depot, self) is_needed |= depot->store->commons != NULL;
    if (!is_needed) return;
    struct lookout *lookout = self->lookout = memory_zeroed(sizeof *lookout);
    pthread_cond_init(&lookout->wake, NULL);
    pthread_mutex_init(&lookout->lock, NULL);
    self->store.check = check;
    lookout->thread = thread_start(look_out, self, "stemma-lookout", THREAD_WITH_SOCKETS);
}

void named_stop_lookout(struct named *self) {
    struct lookout *lookout = self->lookout;
    if (!lookout) return;
    pthread_mutex_lock(&lookout->lock);
    lookout->stops = true;
    pthread_cond_signal(&lookout->wake);
    pthread_mutex_unlock(&lookout->lock);
    pthread_join(lookout->thread, NULL);
    pthread_cond_destroy(&lookout->wake);
    pthread_mutex_destroy(&lookout->lock);
    free(lookout);
}
