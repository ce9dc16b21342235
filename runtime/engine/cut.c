/* Each worker seals its part of a cut before it takes anything that was sent after the cut began. So whatever
 * a stored step has seen comes from a step that is stored too: a commit is closed under cause. */
#include "engine/membership.h"

void cut_consider(struct engine *engine) {
    if (cut_is_open(engine) || engine->failure.code || engine->cuts_barred) return;
    bool wanted = engine->commit_forced || traffic_is_waiting(engine->membership);
    EACH_WORKER(worker, engine) wanted |= worker->urgent;
    if (!wanted) return;
    engine->cut++;
    engine->commit_forced = false;
    engine->commit_due_ms = NEVER_MS;
    if (engine->membership) traffic_seal(engine);
    EACH_WORKER(worker, engine) {
        buffer_add(&engine->transit, buffer_bytes(&worker->inbox));
        if (worker->idle && !worker->dirty && !worker->loading) {
            worker->sealed = engine->cut;
        } else {
            engine->unsealed++;
            worker_rouse(worker);
        }
    }
    if (engine->unsealed == 0) wake_signal(engine, &engine->keeper);
}

bool cut_soon(struct engine *engine) {
    if (engine->commit_due_ms != NEVER_MS) return false;
    engine->commit_due_ms = clock_real_ms(engine) + COMMIT_DELAY_MS;
    return true;
}

void cut_force(struct engine *engine) {
    uint64_t last = engine->cut + 1;
    engine->forcing++;
    engine->commit_forced = true;
    cut_consider(engine);
    while (engine->committed < last && !engine->failure.code)
        pthread_cond_wait(&engine->settled, &engine->lock);
    engine->forcing--;
}

/* Gives whether there was anything to write. */
static bool store_cut(struct engine *engine, struct error *error) {
    struct bytes parts[STORE_PARTITIONS];
    struct buffer transit = {0};
    size_t row_bytes = 0;
    EACH_WORKER(worker, engine) {
        parts[worker - engine->workers] = buffer_bytes(&worker->rows);
        row_bytes += worker->rows.size;
        buffer_add(&transit, buffer_bytes(&worker->transit)); /* These were sent before those in inboxes. */
    }
    buffer_add(&transit, buffer_bytes(&engine->transit));
    errands_add_owed(engine, &transit);
    struct commit commit = {
        engine->cut, engine_now_ms(engine), parts, engine->options.workers, buffer_bytes(&transit), NULL};
    bool needed = row_bytes || transit.size || engine->stored_transit;
    engine->stored_transit = transit.size;
    /* A member asks in any case: were it buried, even what it has only read would be out of date. */
    if (engine->membership) {
        traffic_commit(engine, &commit, error);
    } else if (needed) {
        engine->options.store->commit(engine->options.store, &commit, error);
    }
    buffer_free(&transit);
    buffer_recycle(&engine->transit);
    EACH_WORKER(worker, engine) {
        buffer_recycle(&worker->rows);
        buffer_recycle(&worker->transit);
    }
    return needed;
}

static void tell(struct engine *engine, struct record *record) {
    struct notice notice;
    notice.kind = (enum notice_kind)record_number(record);
    notice.level = (enum log_level)record_number(record);
    notice.time_ms = (int64_t)record_number(record);
    notice.path = record_bytes(record);
    notice.version = (uint32_t)record_number(record);
    notice.text = record_bytes(record);
    notice.fields = record_bytes(record);
    if (engine->options.on_notice) engine->options.on_notice(engine->options.context, &notice);
}

static void answer(struct engine *engine, struct record *record) {
    uint64_t ticket = record_number(record);
    bool ok = record_number(record);
    ticket_answer(engine, ticket, ok, record_bytes(record));
}

static void run_errands(struct engine *engine, struct bytes outputs) {
    pthread_mutex_lock(&engine->lock);
    for (struct record record; record_read(&record, &outputs);)
        if (record_number(&record) == OUTPUT_ERRAND) errands_dispatch(engine, &record);
    pthread_mutex_unlock(&engine->lock);
}

/* Notices go first: whoever an answer wakes may stop listening. */
static void hand_out(struct engine *engine) {
    EACH_WORKER(worker, engine) if (worker->has_errands) run_errands(engine, buffer_bytes(&worker->outputs));
    if (engine->options.outside->set_off) engine->options.outside->set_off(engine->options.outside);
    for (int kind = OUTPUT_NOTICE; kind >= OUTPUT_ANSWER; kind--) {
        EACH_WORKER(worker, engine) {
            struct bytes outputs = buffer_bytes(&worker->outputs);
            for (struct record record; record_read(&record, &outputs);)
                if ((int)record_number(&record) == kind)
                    (kind == OUTPUT_NOTICE ? tell : answer)(engine, &record);
        }
    }
    EACH_WORKER(worker, engine) buffer_recycle(&worker->outputs);
}

void cut_commit(struct engine *engine) {
    struct error error = {.code = STEMMA_OK};
    wake_and_unlock(engine);
    bool written = store_cut(engine, &error);
    if (!error.code) hand_out(engine);
    pthread_mutex_lock(&engine->lock);
    if (error.code) {
        keeper_fail(engine, &error);
        return;
    }
    engine->committed = engine->cut;
    engine->commits += written;
    wake_defer(engine);
    EACH_WORKER(worker, engine) if (worker->crowded) worker_rouse(worker);
    if (engine->forcing || engine->cuts_barred) pthread_cond_broadcast(&engine->settled);
    cut_consider(engine);
}
