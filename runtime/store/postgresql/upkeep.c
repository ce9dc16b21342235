/* Commits fill one stretch of the log while this thread folds the one before. */
#include "base/thread.h"
#include "store/postgresql/parts.h"

/* A stretch of any of these sizes is folded. Commits wait while it is twice that, which bounds a burial. */
enum { FULL_KEYS = 12288, FULL_BYTES = 8 << 20, FULL_COMMITS = 4096 };
enum { OLD_MS = 5000, VACUUM_MS = 2000, FLUSH_MS = 5000 };

static bool is_full(const struct pg_stretch *stretch, size_t times) {
    return overlay_size(&stretch->overlay) >= FULL_KEYS * times || stretch->bytes >= FULL_BYTES * times ||
           stretch->commits >= FULL_COMMITS * times;
}

static bool has_passed(int64_t since_us, int span_ms) {
    return g_get_monotonic_time() - since_us >= span_ms * G_TIME_SPAN_MILLISECOND;
}

static void fold(struct pg_store *self) {
    struct pg_stretch *stretch = self->folding = self->filling;
    uint64_t after = self->folded;
    struct error error;
    self->filling = pg_stretch_new();
    pthread_cond_broadcast(&self->progress);
    pthread_mutex_unlock(&self->lock);
    struct pg_session *session = pg_use(self, PG_FOR_UPKEEP);
    do pg_fold(session, self->site.run, after, stretch);
    while (pg_again(session));
    /* By a try whose answer was lost, or by a burial, which folds at least as far. */
    bool overtaken = session->trouble == PG_OVERTAKEN;
    int rc = pg_leave(session, &error);
    pthread_mutex_lock(&self->lock);
    pthread_cond_broadcast(&self->progress);
    if (rc && !overtaken) {
        self->failure = error;
        return;
    }
    self->folded = stretch->last;
    self->folding = NULL;
    pthread_mutex_unlock(&self->lock);
    pg_stretch_release(stretch);
    pthread_mutex_lock(&self->lock);
}

/* What fails here is tried again at the next `tidy`. */
static void clean(struct pg_store *self, bool vacuum) {
    int64_t now_ms = self->sweep_ms;
    struct error ignored;
    *(vacuum ? &self->vacuum_due : &self->sweep_due) = false;
    pthread_mutex_unlock(&self->lock);
    struct pg_session *session = pg_use(self, PG_FOR_UPKEEP);
    if (vacuum) pg_vacuum(session);
    bool more = !vacuum && pg_sweep(self, session, now_ms);
    more &= pg_leave(session, &ignored) == 0;
    pthread_mutex_lock(&self->lock);
    self->sweep_due |= more;
}

static bool is_fold_due(const struct pg_store *self) {
    const struct pg_stretch *stretch = self->filling;
    return stretch->last &&
           (self->wanted > self->folded || is_full(stretch, 1) || has_passed(stretch->since_us, OLD_MS));
}

static void *upkeep_main(void *context) {
    struct pg_store *self = context;
    int64_t vacuumed_us = g_get_monotonic_time();
    pthread_mutex_lock(&self->lock);
    while (!self->site.closing && !self->failure.code) {
        /* Each has its turn, however busy the others are. */
        if (is_fold_due(self)) fold(self);
        if (self->failure.code) break;
        if (self->sweep_due) clean(self, false);
        if (self->vacuum_due && has_passed(vacuumed_us, VACUUM_MS)) {
            clean(self, true);
            vacuumed_us = g_get_monotonic_time();
        }
        if (!self->site.closing && !self->sweep_due && !is_fold_due(self))
            pthread_cond_wait(&self->work, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

void pg_upkeep_start(struct pg_store *self) {
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->work, NULL);
    pthread_cond_init(&self->progress, NULL);
    self->filling = pg_stretch_new();
    self->upkeeper = thread_start(upkeep_main, self, "stemma-fold", THREAD_WITH_SOCKETS);
}

void pg_upkeep_stop(struct pg_store *self) {
    pthread_mutex_lock(&self->lock);
    self->site.closing = true;
    pthread_cond_signal(&self->work);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->upkeeper, NULL);
    pg_stretch_release(self->filling);
    pg_stretch_release(self->folding);
    pthread_cond_destroy(&self->work);
    pthread_cond_destroy(&self->progress);
    pthread_mutex_destroy(&self->lock);
}

static int unlock(struct pg_store *self, struct error *error) {
    int rc = (int)self->failure.code;
    if (rc) *error = self->failure;
    pthread_mutex_unlock(&self->lock);
    return rc;
}

int pg_upkeep_admit(struct pg_store *self, struct error *error) {
    pthread_mutex_lock(&self->lock);
    while (is_full(self->filling, 2) && !self->failure.code) pthread_cond_wait(&self->progress, &self->lock);
    return unlock(self, error);
}

void pg_upkeep_note(struct pg_store *self, const struct commit *commit) {
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < commit->part_count; i++)
        if (commit->parts[i].size) pg_stretch_add(self->filling, commit->number, commit->parts[i]);
    self->vacuum_due = true;
    if (is_full(self->filling, 1)) pthread_cond_signal(&self->work);
    pthread_mutex_unlock(&self->lock);
}

int pg_flush(struct commons *commons, struct error *error) {
    struct pg_store *self = pg_of_commons(commons);
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += FLUSH_MS / 1000;
    pthread_mutex_lock(&self->lock);
    uint64_t wanted = self->wanted = MAX(self->filling->last, self->folding ? self->folding->last : 0);
    if (wanted) pthread_cond_signal(&self->work);
    for (int late = 0; self->folded < wanted && !self->failure.code && !late;)
        late = pthread_cond_clockwait(&self->progress, &self->lock, CLOCK_MONOTONIC, &until);
    bool done = self->folded >= wanted;
    int rc = unlock(self, error);
    return rc || done
               ? rc
               : error_set(error, STEMMA_UNAVAILABLE, "the store at %s does not answer", self->site.name);
}

int pg_tidy(struct store *store, int64_t now_ms, bool *more, struct error *error) {
    struct pg_store *self = pg_of(store);
    *more = false;
    pthread_mutex_lock(&self->lock);
    self->sweep_ms = now_ms;
    self->sweep_due = self->site.run != 0;
    pthread_cond_signal(&self->work);
    return unlock(self, error);
}
