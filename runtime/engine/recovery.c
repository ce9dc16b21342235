/* From what the store holds to workers that are ready to start. */
#include <uv.h>

#include "base/hash.h"
#include "base/thread.h"
#include "engine/membership.h"
#include "store/row.h"

enum { LOST_BATCH = 1024 };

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

int recovery_find_lost(struct engine *engine, const struct partitions *partitions, row_visitor visit,
                       void *context, struct error *error) {
    struct wake_cursor cursor = {0};
    int64_t next_ms;
    int rc = find_lost(engine, &cursor, partitions, visit, context, &next_ms, error);
    buffer_free(&cursor.path);
    return rc;
}

void recovery_draw_run(struct engine *engine, uint64_t history) {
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

int recovery_run(struct engine *engine, struct error *error) {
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
    if (!store->commons) recovery_draw_run(engine, engine->committed);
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
