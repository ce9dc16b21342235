#include <uv.h>

#include "base/hash.h"
#include "base/thread.h"
#include "engine/membership.h"

uint64_t engine_random(struct engine *engine) {
    return hash_mix(hash_mix(engine->options.seed, UINT32_MAX), ++engine->draws);
}

int engine_open(const struct engine_options *options, struct engine **opened, struct error *error) {
    struct engine *engine = memory_alloc(sizeof *engine);
    *engine = (struct engine){.options = *options,
                              .crash_file = -1,
                              .commit_due_ms = NEVER_MS,
                              .rewind_ms = NEVER_MS,
                              .tidy_ms = NEVER_MS};
    engine->alone = (struct fleet){.engines = {engine}, .count = 1};
    engine->fleet = options->fleet ? options->fleet : &engine->alone;
    unsigned workers = options->workers ? options->workers : uv_available_parallelism();
    engine->catalog.workers = engine->options.workers =
        workers < STORE_PARTITIONS ? workers : STORE_PARTITIONS;
    /* It is held for less time than a sleep takes, and a thread that is called comes for it at once. */
    engine->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_init(&engine->deploying, NULL);
    pthread_mutex_init(&engine->publishing, NULL);
    pthread_cond_init(&engine->settled, NULL);
    int rc = recovery_run(engine, error);
    if (rc) engine_close(engine, false);
    *opened = rc ? NULL : engine;
    return rc;
}

void engine_start(struct engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine->started = true;
    hands_start(engine);
    if (engine->membership) membership_start(engine);
    pthread_mutex_unlock(&engine->lock);
}

void engine_retire(struct engine *engine, bool commit) {
    if (engine->started && engine->membership && !engine->membership->courier_stops)
        membership_stop(engine, commit);
}

static void stop_threads(struct engine *engine, bool commit) {
    engine_retire(engine, commit);
    pthread_mutex_lock(&engine->lock);
    if (commit) cut_force(engine);
    if (commit && !errands_are_drained(engine) && !engine->failure.code) errands_drain(engine);
    hands_stop(engine);
    pthread_mutex_unlock(&engine->lock);
}

void engine_close(struct engine *engine, bool commit) {
    if (engine->started) stop_threads(engine, commit);
    engine->options.outside->stop(engine->options.outside, commit);
    if (engine->membership) membership_leave(engine, commit);
    pthread_mutex_lock(&engine->lock);
    if (!engine->failure.code) error_set(&engine->failure, STEMMA_UNAVAILABLE, "the node has stopped");
    ticket_fail_all(engine, &engine->failure);
    pthread_mutex_unlock(&engine->lock);
    EACH_WORKER(worker, engine) {
        if (!engine->started) core_close(&worker->core);
        struct buffer *buffers[] = {&worker->inbox,       &worker->loaded,  &worker->rows,
                                    &worker->transit,     &worker->outputs, &worker->shift.inbox,
                                    &worker->shift.loaded};
        for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
        buffer_free(&engine->answers[worker - engine->workers]);
    }
    crash_close(engine);
    catalog_close(&engine->catalog);
    heap_free(&engine->tickets.deadlines);
    struct buffer *buffers[] = {&engine->tickets.table, &engine->tickets.vacant, &engine->transit,
                                &engine->loads, &engine->cursor.path};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
    pthread_mutex_destroy(&engine->lock);
    pthread_mutex_destroy(&engine->deploying);
    pthread_mutex_destroy(&engine->publishing);
    hands_free(engine);
    free(engine->answers);
    pthread_cond_destroy(&engine->settled);
    free(engine->workers);
    free(engine);
}
