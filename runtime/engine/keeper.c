/* The role that waits for the store, so that no worker has to. */
#include "engine/parts.h"
#include "store/row.h"

/* Instances are woken in batches, as fast as the workers get through them, but never not at all. */
enum { WAKE_BATCH = 1024, MOST_BEHIND = 768, LONGEST_WAKE_PAUSE_MS = 250, TIDY_PERIOD_MS = 1000 };
enum { LOAD_BATCH = 256 };

void keeper_fail(struct engine *engine, const struct error *error) {
    if (engine->failure.code) return;
    engine->buried = engine->membership && error->code == STEMMA_LOST;
    engine->failure = *error;
    engine->failure.code = STEMMA_UNAVAILABLE;
    wake_and_unlock(engine);
    if (engine->options.on_failure) engine->options.on_failure(engine->options.context, &engine->failure);
    pthread_mutex_lock(&engine->lock);
    ticket_fail_all(engine, &engine->failure);
    engine->failure_told = true;
    pthread_cond_broadcast(&engine->settled);
}

struct loading {
    struct engine *engine;
    struct buffer *answers; /* One for each worker. */
    struct row keys[LOAD_BATCH];
    size_t count, answered;
};

static void answer_load(struct loading *loading, const struct row *row) {
    struct engine *engine = loading->engine;
    row_pack(&loading->answers[worker_for(engine, row->path, row->scope) - engine->workers], row);
    loading->answered++;
}

/* Rows come in the order of the keys, so those that were passed over have none. */
static void take_loaded(void *context, const struct row *row) {
    struct loading *loading = context;
    while (row_compare_keys(&loading->keys[loading->answered], row) != 0)
        answer_load(loading, &loading->keys[loading->answered]);
    answer_load(loading, row);
}

static int load_batch(struct loading *loading, struct bytes *requests, struct error *error) {
    loading->count = loading->answered = 0;
    for (struct record record; loading->count < LOAD_BATCH && record_read(&record, requests);) {
        struct row *key = &loading->keys[loading->count++];
        *key = (struct row){.path = record_bytes(&record), .change = ROW_DELETE};
        key->scope = (uint32_t)record_number(&record);
    }
    int rc = row_load_many(loading->engine->options.store, loading->keys, loading->count, take_loaded,
                           loading, error);
    while (!rc && loading->answered < loading->count) answer_load(loading, &loading->keys[loading->answered]);
    return rc;
}

/* `answers` has a buffer for each worker. */
static void serve_loads(struct engine *engine, struct buffer *answers) {
    struct buffer requests = engine->loads;
    struct error error = {.code = STEMMA_OK};
    struct loading loading;
    loading.engine = engine;
    loading.answers = answers;
    engine->loads = (struct buffer){0};
    wake_and_unlock(engine);
    for (struct bytes rest = buffer_bytes(&requests); rest.size && !error.code;)
        load_batch(&loading, &rest, &error);
    buffer_free(&requests);
    pthread_mutex_lock(&engine->lock);
    if (error.code) keeper_fail(engine, &error);
    wake_defer(engine);
    EACH_WORKER(worker, engine) {
        struct buffer *rows = &answers[worker - engine->workers];
        buffer_add(&worker->loaded, buffer_bytes(rows));
        if (rows->size) worker_rouse(worker);
        buffer_recycle(rows);
    }
}

static bool is_scan_due(struct engine *engine) {
    if (engine->scan_forced) return true;
    if (engine->next_wake_ms == NEVER_MS || engine->next_wake_ms - WAKE_AHEAD_MS > engine_now_ms(engine))
        return false;
    bool early = engine->next_wake_ms > engine_now_ms(engine), behind = false;
    EACH_WORKER(worker, engine) behind |= worker->backlog > MOST_BEHIND || (early && worker->overfull);
    return !behind || (!early && llabs(clock_real_ms(engine) - engine->scanned_ms) >= LONGEST_WAKE_PAUSE_MS);
}

static void wake_dormant(struct engine *engine) {
    struct store *store = engine->options.store;
    struct wake_cursor *cursor = &engine->cursor;
    if (engine->rewind_ms <= cursor->wake_ms)
        *cursor = (struct wake_cursor){engine->rewind_ms, cursor->path, 0};
    if (engine->rewind_ms == cursor->wake_ms) cursor->path.size = 0;
    engine->rewind_ms = NEVER_MS;
    engine->scan_forced = false;
    engine->scanned_ms = clock_real_ms(engine);
    engine->wake_exact = true;
    wake_and_unlock(engine);
    struct buffer keys = {0};
    struct error error;
    int64_t next_ms = NEVER_MS;
    int rc = store->due(store, cursor, engine_now_ms(engine) + WAKE_AHEAD_MS, WAKE_BATCH, row_gather, &keys,
                        &next_ms, &error);
    pthread_mutex_lock(&engine->lock);
    engine->next_wake_ms = next_ms < engine->rewind_ms ? next_ms : engine->rewind_ms;
    struct bytes rest = buffer_bytes(&keys);
    for (struct row row; row_unpack(&rest, &row);) {
        if (!roster_holds(engine->roster, row.partition)) continue;
        struct worker *worker = worker_for(engine, row.path, row.scope);
        envelope_pack(&worker->inbox,
                      &(struct envelope){.kind = MESSAGE_LOAD, .to = row.path, .scope = row.scope});
        worker->backlog++;
        worker->woken = true;
        worker_rouse(worker);
    }
    buffer_free(&keys);
    if (rc) keeper_fail(engine, &error);
}

/* Gives when to do so next. */
static int64_t tidy(struct engine *engine) {
    struct error error;
    bool more = false;
    wake_and_unlock(engine);
    int rc = engine->options.store->tidy(engine->options.store, engine_now_ms(engine), &more, &error);
    pthread_mutex_lock(&engine->lock);
    if (rc) keeper_fail(engine, &error);
    return more ? 0 : clock_real_ms(engine) + TIDY_PERIOD_MS;
}

static bool is_deadline_due(struct engine *engine) {
    return engine->tickets.deadlines.count &&
           heap_next_ms(&engine->tickets.deadlines) <= engine_now_ms(engine);
}

bool keeper_has_work(struct engine *engine) {
    return (cut_is_open(engine) && !engine->unsealed) || engine->loads.size || is_deadline_due(engine) ||
           is_scan_due(engine);
}

static int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t next_duty_ms(struct engine *engine, int64_t real_ms, int64_t tidy_ms) {
    int64_t until_ms = earlier(tidy_ms, engine->commit_forced ? NEVER_MS : engine->commit_due_ms);
    if (engine->options.virtual_time) return until_ms;
    int64_t wake_ms = engine->next_wake_ms - WAKE_AHEAD_MS;
    if (wake_ms <= real_ms) wake_ms = engine->next_wake_ms; /* It has been put off. */
    until_ms = earlier(until_ms, wake_ms > real_ms ? wake_ms : real_ms + LONGEST_WAKE_PAUSE_MS);
    return earlier(until_ms, heap_next_ms(&engine->tickets.deadlines));
}

static void do_work(struct engine *engine) {
    engine->keeper_busy = true;
    if (engine->loads.size) serve_loads(engine, engine->answers);
    if (cut_is_open(engine) && !engine->unsealed && !engine->failure.code) cut_commit(engine);
    ticket_expire(engine);
    if (is_scan_due(engine) && !engine->failure.code) wake_dormant(engine);
    engine->keeper_busy = false;
    settle_notify(engine);
}

int64_t keeper_serve(struct engine *engine) {
    while (!engine->stopping && !engine->failure.code) {
        int64_t real_ms = clock_real_ms(engine);
        bool set_back =
            engine->commit_due_ms != NEVER_MS && engine->commit_due_ms > real_ms + COMMIT_DELAY_MS;
        engine->commit_forced |= engine->commit_due_ms <= real_ms || set_back;
        engine->tidy_ms = earlier(engine->tidy_ms, real_ms + TIDY_PERIOD_MS);
        wake_defer(engine);
        cut_consider(engine);
        bool has_work = keeper_has_work(engine);
        if (!has_work && engine->tidy_ms > real_ms) return next_duty_ms(engine, real_ms, engine->tidy_ms);
        if (has_work) do_work(engine);
        /* Once in a while also under load. */
        if (engine->tidy_ms <= real_ms && (engine->tidy_ms || !has_work)) engine->tidy_ms = tidy(engine);
    }
    return NEVER_MS;
}
