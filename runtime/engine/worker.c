/* A worker runs steps in short batches, and takes the lock between them to trade with the rest. */
#include "engine/membership.h"
#include "store/row.h"

enum { BATCH_STEPS = 512, BATCH_ASKS = 16, WAKE_SLACK = 1024 };

void worker_rouse(struct worker *worker) {
    worker->called = true;
    if (worker->idle) wake_signal(worker->engine, &worker->role);
    worker->idle = false;
}

struct worker *worker_for(const struct engine *engine, struct bytes path, size_t scope) {
    return &engine->workers[envelope_partition(path, scope) % engine->options.workers];
}

/* Waking a worker for each of a thread's asks would cost more than running them. */
static _Thread_local struct {
    bool open;
    unsigned asks;
} batch;

static void rouse_for_inboxes(struct engine *engine) {
    EACH_WORKER(worker, engine) if (worker->inbox.size) worker_rouse(worker);
    batch.asks = 0;
}

void engine_begin_batch(void) { batch.open = true; }

void engine_end_batch(struct engine *engine) {
    batch.open = false;
    if (batch.asks == 0) return;
    pthread_mutex_lock(&engine->lock);
    wake_defer(engine);
    rouse_for_inboxes(engine);
    wake_and_unlock(engine);
}

void worker_rouse_soon(struct worker *worker) {
    if (!batch.open) worker_rouse(worker);
    if (batch.open && ++batch.asks == BATCH_ASKS) rouse_for_inboxes(worker->engine);
}

void worker_post(struct engine *engine, struct envelope *envelope) {
    envelope->scope =
        (uint32_t)(envelope->kind == MESSAGE_CARRY ? envelope->to.size : path_descend(envelope->to, 0));
    if (engine->roster) {
        envelope->flags |= MESSAGE_FROM_DURABLE; /* Its instance may move away, and be lost. */
        if (!envelope_is_for(envelope, &engine->roster->held)) {
            traffic_send(engine, envelope);
            return;
        }
    }
    struct worker *worker = worker_for(engine, envelope->to, envelope->scope);
    envelope_pack(&worker->inbox, envelope);
    worker_rouse_soon(worker);
}

static bool is_far_ahead(const struct core *core) {
    return core->unsealed_bytes + core->outputs.size + core->exports.size > MOST_UNSEALED_BYTES;
}

static bool is_swamped(const struct worker *worker) { return worker->inbox.size > MOST_UNSEALED_BYTES; }

/* Or a worker that waits for the disk would have the others' messages pile up without bound. One that is
 * swamped itself goes on, so two never wait for each other. */
static bool must_pause(const struct worker *worker) {
    const struct engine *engine = worker->engine;
    if (is_far_ahead(&worker->core) || engine->failure.code || engine->halted) return true;
    if (engine->membership && engine->membership->next.envelopes.size > MOST_UNSEALED_BYTES) return true;
    EACH_WORKER(other, worker->engine) if (is_swamped(other)) return !is_swamped(worker);
    return false;
}

/* All at once, so that no answer to one of these messages can overtake another of them. */
static void hand_over_messages(struct worker *worker) {
    struct engine *engine = worker->engine;
    EACH_WORKER(other, engine) {
        struct buffer *outbox = &worker->core.outboxes[other - engine->workers];
        if (outbox->size == 0) continue;
        /* Sent before the cut, and taken after it. */
        if (worker->sealed != engine->cut) buffer_add(&engine->transit, buffer_bytes(outbox));
        buffer_add(&other->inbox, buffer_bytes(outbox));
        buffer_recycle(outbox);
        worker_rouse(other);
    }
    if (worker->core.exports.size) {
        struct membership *membership = engine->membership;
        struct traffic *traffic = worker->sealed != engine->cut ? &membership->sealed : &membership->next;
        buffer_add(&traffic->envelopes, buffer_bytes(&worker->core.exports));
        buffer_recycle(&worker->core.exports);
    }
    worker->core.posted = false;
}

static void publish(struct worker *worker, bool busy) {
    struct engine *engine = worker->engine;
    struct core *core = &worker->core;
    bool calls_keeper = core->loads.size || core->dormant_ms < engine->next_wake_ms;
    if (core->posted) hand_over_messages(worker);
    if (core->errands.size) errands_hand_over(worker);
    buffer_add(&engine->loads, buffer_bytes(&core->loads));
    buffer_recycle(&core->loads);
    if (core->dormant_ms < engine->rewind_ms) engine->rewind_ms = core->dormant_ms;
    if (core->dormant_ms < engine->next_wake_ms) engine->next_wake_ms = core->dormant_ms;
    core->dormant_ms = NEVER_MS;
    size_t backlog = core->counts.ready + core->shelved[SHELF_LOADING], before = worker->backlog;
    if (!worker->woken || backlog > before) worker->backlog = backlog;
    worker->overfull =
        core->shelved[SHELF_LIVE] > core->options.limits.resident / core->options.workers + WAKE_SLACK;
    calls_keeper |= worker->backlog < before && engine->next_wake_ms != NEVER_MS && keeper_has_work(engine);
    worker->counts = core->counts;
    worker->next_ms = heap_next_ms(&core->timers);
    worker->loading = core->shelved[SHELF_LOADING] || core->queue;
    worker->dirty = core_is_dirty(core);
    worker->has_chores = core_has_chores(core);
    worker->crowded = core_wants_eviction(core);
    worker->urgent = core->outputs.size || is_far_ahead(core) ||
                     (worker->dirty && worker->crowded && !busy && engine->options.virtual_time);
    if (worker->dirty) engine->wake_exact = false;
    if (worker->dirty && worker->sealed == engine->cut && cut_soon(engine)) calls_keeper |= !worker->urgent;
    if (calls_keeper) wake_signal(engine, &engine->keeper);
}

static void seal(struct worker *worker) {
    struct engine *engine = worker->engine;
    struct core *core = &worker->core;
    uint64_t number = engine->cut;
    wake_and_unlock(engine);
    core_seal(core, number, &worker->rows, &worker->transit);
    struct buffer outputs = worker->outputs;
    worker->outputs = core->outputs;
    core->outputs = outputs;
    worker->has_errands = core->gated_errands;
    core->gated_errands = false;
    pthread_mutex_lock(&engine->lock);
    wake_defer(engine);
    if (core->posted) hand_over_messages(worker);
    engine->chores_done = false;
    worker->called |= core->queue || core->counts.ready; /* Sealing may have sent roll-ups. */
    worker->sealed = number;
    worker->dirty = worker->urgent = false;
    if (--engine->unsealed == 0) wake_signal(engine, &engine->keeper);
}

static void do_job(struct worker *worker) {
    struct engine *engine = worker->engine;
    const struct job *job = worker->job;
    wake_and_unlock(engine);
    worker->core.now_ms = engine_now_ms(engine);
    if (job->run) job->run(&worker->core, job->context);
    pthread_mutex_lock(&engine->lock);
    worker->job = NULL;
    worker->called = true;
    pthread_cond_broadcast(&engine->settled);
}

void workers_visit(struct engine *engine, void (*run)(struct core *, void *), void *context) {
    const struct job job = {run, context};
    while (engine->visiting) pthread_cond_wait(&engine->settled, &engine->lock);
    engine->visiting = true;
    EACH_WORKER(worker, engine) {
        worker->job = &job;
        worker_rouse(worker);
        while (worker->job) pthread_cond_wait(&engine->settled, &engine->lock);
    }
    engine->visiting = false;
    pthread_cond_broadcast(&engine->settled);
}

static bool is_batch_over(const struct core *core) {
    const struct worker *worker = CONTAINER_OF(core, struct worker, core);
    return atomic_load_explicit(&worker->engine->cut, memory_order_relaxed) != worker->sealed ||
           clock_coarse_ms() != worker->batch_ms;
}

static bool run_steps(struct worker *worker) {
    struct core *core = &worker->core;
    worker->batch_ms = clock_coarse_ms();
    for (unsigned i = 0; i < BATCH_STEPS && !is_far_ahead(core) && !core->failure.code; i++) {
        if (!core_work(core)) return false;
        if (is_batch_over(core)) break;
    }
    core_route(core);
    return true;
}

/* Gives whether anything happened. */
static bool work(struct worker *worker, struct shift *shift) {
    struct core *core = &worker->core;
    uint64_t steps = core->counts.steps;
    bool happened = shift->busy || shift->inbox.size || shift->loaded.size;
    core->now_ms = engine_now_ms(worker->engine);
    if (shift->bereaved) core_bereave(core);
    struct bytes loaded = buffer_bytes(&shift->loaded);
    for (struct row row; row_unpack(&loaded, &row);)
        core_loaded(core, row.path, row.scope, row.change == ROW_DELETE ? NULL : &row);
    core_receive(core, buffer_bytes(&shift->inbox), false);
    buffer_recycle(&shift->loaded);
    buffer_recycle(&shift->inbox);
    if (core_has_chores(core)) {
        core_route(core);
        happened |= core_do_chores(core, clock_real_ms(worker->engine), shift->forced_chores, shift->changes);
    }
    shift->busy = run_steps(worker);
    if (shift->committed != shift->evicted || !shift->busy)
        core_evict(core, shift->evicted = shift->committed);
    return happened || core->counts.steps != steps;
}

static int64_t rest(struct worker *worker) {
    struct engine *engine = worker->engine;
    bool held = must_pause(worker);
    int64_t until_ms = engine->options.virtual_time || held ? NEVER_MS : worker->next_ms;
    int64_t chore_ms =
        worker->has_chores && !held ? core_next_chore_ms(&worker->core, clock_real_ms(engine)) : NEVER_MS;
    worker->idle = true;
    settle_notify(engine);
    return chore_ms < until_ms ? chore_ms : until_ms;
}

static void begin_shift(struct worker *worker, struct shift *shift) {
    struct engine *engine = worker->engine;
    EACH_WORKER(other, engine) if (is_swamped(worker)) worker_rouse(other);
    worker->called = false;
    buffer_swap(&worker->inbox, &shift->inbox);
    buffer_swap(&worker->loaded, &shift->loaded);
    shift->committed = engine->committed;
    worker->woken = false;
    shift->forced_chores = worker->chores_due;
    worker->chores_due = false;
    shift->bereaved = worker->bereaved;
    worker->bereaved = false;
    shift->changes = engine->foreign_changes;
    EACH_WORKER(other, engine) shift->changes += other->counts.steps + other->counts.holds;
}

int64_t worker_serve(struct worker *worker) {
    struct engine *engine = worker->engine;
    struct core *core = &worker->core;
    struct shift *shift = &worker->shift;
    /* In virtual time, the order of steps must not depend on how long they take. */
    if (!engine->options.virtual_time) core->is_wanted = is_batch_over;
    worker->idle = false;
    worker->called = true;
    while (!engine->stopping) {
        if (core->failure.code && !engine->failure.code) keeper_fail(engine, &core->failure);
        wake_defer(engine);
        publish(worker, shift->busy);
        cut_consider(engine);
        if (worker->job) {
            do_job(worker);
        } else if (worker->sealed != engine->cut && !engine->failure.code) {
            seal(worker);
        } else if ((shift->busy || worker->called) && !must_pause(worker)) {
            begin_shift(worker, shift);
            wake_and_unlock(engine);
            bool happened = work(worker, shift);
            pthread_mutex_lock(&engine->lock);
            if (happened) engine->chores_done = false;
        } else {
            return rest(worker);
        }
    }
    return NEVER_MS;
}
