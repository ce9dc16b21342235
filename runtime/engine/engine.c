#include <uv.h>

#include "base/hash.h"
#include "base/pack.h"
#include "base/thread.h"
#include "engine/membership.h"
#include "store/row.h"

enum { LOST_BATCH = 1024 };

uint64_t engine_random(struct engine *engine) {
    return hash_mix(hash_mix(engine->options.seed, UINT32_MAX), ++engine->draws);
}

static void open_workers(struct engine *engine) {
    const struct engine_options *options = &engine->options;
    engine->workers =
        memory_checked(aligned_alloc(_Alignof(struct worker), options->workers * sizeof *engine->workers));
    engine->answers = memory_zeroed(options->workers * sizeof *engine->answers);
    EACH_WORKER(worker, engine) {
        *worker = (struct worker){.engine = engine, .sealed = engine->cut, .next_ms = NEVER_MS};
        worker->role.worker = worker;
        worker->shift.busy = true;
        core_open(&worker->core, &(struct core_options){.index = (unsigned)(worker - engine->workers),
                                                        .workers = options->workers,
                                                        .behaviour = options->behaviour,
                                                        .catalog = &engine->catalog,
                                                        .watchlist = options->watchlist,
                                                        .limits = options->limits,
                                                        .verify_replay = options->verify_replay,
                                                        .run = engine->run,
                                                        .roster = engine->roster,
                                                        .scatters = options->scatters,
                                                        .seed = options->seed,
                                                        .salt = {engine->salt[0], engine->salt[1]},
                                                        .outside = options->outside,
                                                        .stores = options->store->names,
                                                        .store_count = options->store->name_count,
                                                        .source = deploy_read_source,
                                                        .context = engine});
        worker->core.now_ms = engine_now_ms(engine);
        buffer_add(&worker->core.poisoned, buffer_bytes(&engine->poisoned));
    }
}

static void lose(void *engine, const struct row *row) {
    core_lose(&worker_for(engine, row->path, row->scope)->core, row);
}

static int find_lost(struct engine *engine, struct wake_cursor *cursor, const struct partitions *partitions,
                     row_visitor visit, void *context, int64_t *next_ms, struct error *error) {
    struct store *store = engine->options.store;
    struct buffer keys = {0};
    int rc = 0;
    for (*next_ms = WAKE_LOST_MS; rc == 0 && *next_ms == WAKE_LOST_MS; keys.size = 0) {
        rc = store->due(store, cursor, WAKE_LOST_MS, LOST_BATCH, row_gather, &keys, next_ms, error);
        struct bytes rest = buffer_bytes(&keys);
        for (struct row key; rc == 0 && row_unpack(&rest, &key);)
            if (partitions_have(partitions, key.partition))
                rc = store->load(store, key.path, key.scope, visit, context, error);
    }
    buffer_free(&keys);
    return rc;
}

int engine_find_lost(struct engine *engine, const struct partitions *partitions, row_visitor visit,
                     void *context, struct error *error) {
    struct wake_cursor cursor = {0};
    int64_t next_ms;
    int rc = find_lost(engine, &cursor, partitions, visit, context, &next_ms, error);
    buffer_free(&cursor.path);
    return rc;
}

void engine_draw_run(struct engine *engine, uint64_t history) {
    /* Even with the same seed, a run must not repeat what an earlier one has stored. */
    engine->options.seed = hash_mix(engine->options.seed, history);
    engine->run = engine_random(engine) | 1;
}

static void set_start_time(struct engine *engine, int64_t last_commit_ms) {
    int64_t now_ms = clock_real_ms(engine) / 1000 * 1000; /* So that whole durations give whole times. */
    engine->virtual_ms = engine->options.start_ms  ? engine->options.start_ms
                         : last_commit_ms > now_ms ? last_commit_ms
                                                   : now_ms;
}

static int recover(struct engine *engine, struct error *error) {
    struct store *store = engine->options.store;
    struct buffer transit = {0};
    int64_t time_ms = 0;
    int rc = store->recover(store, &engine->committed, &time_ms, &transit, error);
    engine->cut = engine->committed;
    engine->stored_transit = transit.size;
    if (!engine->options.seed)
        uv_random(NULL, NULL, &engine->options.seed, sizeof engine->options.seed, 0, NULL);
    uv_random(NULL, NULL, engine->salt, sizeof engine->salt, 0, NULL);
    if (rc == 0) rc = crash_open(engine, error);
    if (rc == 0) rc = deploy_recover(engine, error);
    if (rc == 0 && store->commons) rc = membership_join(engine, error);
    if (!store->commons) engine_draw_run(engine, engine->committed);
    set_start_time(engine, time_ms);
    engine->opened_ms = engine_now_ms(engine);
    open_workers(engine);
    EACH_WORKER(worker, engine) core_receive(&worker->core, buffer_bytes(&transit), true);
    buffer_free(&transit);
    if (rc) return rc;
    /* After the messages in transit, since those that a lost instance sent come before the news of its end.
     */
    if (!store->commons)
        return find_lost(engine, &engine->cursor, &ALL_PARTITIONS, lose, engine, &engine->next_wake_ms,
                         error);
    engine->membership->pulse = thread_start(pulse_main, engine, "stemma-pulse", THREAD_WITH_SOCKETS);
    return 0;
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
    int rc = recover(engine, error);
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

void engine_statistics(struct engine *engine, struct buffer *out) {
    static const char *const names[] = {
        "workers", "resident", "steps",    "dropped",           "faults",
        "stalls",  "commits",  "exported", "exported_payloads", "exported_bytes"};
    enum { OF_WORKERS = 6 };
    uint64_t sums[COUNT_OF(names)] = {0};
    pthread_mutex_lock(&engine->lock);
    EACH_WORKER(worker, engine) {
        const struct core_counts *counts = &worker->counts;
        const uint64_t own[OF_WORKERS] = {
            1, counts->resident, counts->steps, counts->dropped, counts->faults, counts->stalls};
        for (size_t i = 0; i < COUNT_OF(own); i++) sums[i] += own[i];
    }
    sums[OF_WORKERS] = engine->commits;
    if (engine->membership) {
        sums[OF_WORKERS + 1] = engine->membership->messages;
        sums[OF_WORKERS + 2] = engine->membership->payloads;
        sums[OF_WORKERS + 3] = engine->membership->bytes;
    }
    pthread_mutex_unlock(&engine->lock);
    pack_map(out, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        pack_text(out, names[i]);
        pack_uint64(out, sums[i]);
    }
}
