#include "base/hash.h"
#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/storage.h"
#include "core/parts/timers.h"

/* Each gets one turn in this many while there is other work. */
enum { OLDEST_BROOD_SHARE = 1 << 16, SWEEP_SHARE = 4 };

void core_open(struct core *core, const struct core_options *options) {
    *core = (struct core){.options = *options, .dormant_ms = NEVER_MS};
    core->outboxes = memory_zeroed(options->workers * sizeof *core->outboxes);
    places_open(&core->places);
}

void core_start(struct core *core) { core->machine = core->options.behaviour->open(&core->options.limits); }

void core_visit(struct core *core, void (*visit)(struct instance *, void *), void *context) {
    for (size_t i = 0; i <= core->places.mask; i++)
        for (struct place *place = core->places.buckets[i]; place; place = place->next)
            for (struct instance *instance = place->instances; instance; instance = instance->twin)
                visit(instance, context);
}

static void gather(struct instance *instance, void *all) { instances_add(all, instance); }

void core_close(struct core *core) {
    struct buffer all = {0};
    core_visit(core, gather, &all);
    for (size_t i = 0; i < instances_count(&all); i++) {
        instances_of(&all)[i]->parent = NULL;
        instance_free(core, instances_of(&all)[i]);
    }
    for (struct link *link; (link = ring_shift(&core->queue));) message_free(&core->places, (void *)link);
    detective_close(core);
    mind_sweep(core, true);
    if (core->machine) core->options.behaviour->close(core->machine);
    places_close(&core->places);
    heap_free(&core->timers);
    rollup_free(&core->rollup);
    buffer_free(&core->pages.loose_rows);
    free(core->ready.slots);
    free(core->brood.slots);
    free(core->paused.slots);
    for (unsigned i = 0; i < core->options.workers; i++) buffer_free(&core->outboxes[i]);
    free(core->outboxes);
    struct buffer *buffers[] = {
        &all,           &core->loads,     &core->outputs,  &core->dirty,   &core->suspects,
        &core->value,   &core->traceback, &core->observed, &core->awaited, &core->address,
        &core->scratch, &core->poisoned,  &core->report,   &core->errands, &core->answer,
        &core->exports};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
}

uint64_t core_random(struct core *core) {
    return hash_mix(hash_mix(core->options.seed, core->options.index), ++core->draws) | 1;
}

/* The parent that a memory-only sender was is lost, and its child must not outlive it. */
static bool outlasts_restart(const struct envelope *envelope) {
    if (envelope->kind >= MESSAGE_PASSING) return false;
    bool of_child = envelope->kind == MESSAGE_SPAWN && (envelope->flags & MESSAGE_OF_CHILD);
    return !of_child || (envelope->flags & MESSAGE_FROM_DURABLE);
}

static bool is_fleeting_rollup(const struct envelope *envelope) {
    return envelope->kind == MESSAGE_ROLLUP && !(envelope->flags & MESSAGE_FROM_DURABLE) &&
           bytes_equal(envelope->to, BYTES(TOTALS_PATH));
}

void core_receive(struct core *core, struct bytes envelopes, bool recovered) {
    struct record record;
    while (record_read(&record, &envelopes)) {
        struct envelope envelope;
        envelope_read(&envelope, &record);
        if (recovered && !outlasts_restart(&envelope)) continue;
        if (envelope.kind == MESSAGE_UNMARK) {
            if (core->options.index == 0) errand_post(core, NULL, &envelope, true);
            continue;
        }
        if (recovered &&
            envelope_partition(envelope.to, envelope.scope) % core->options.workers != core->options.index)
            continue;
        if (recovered && is_fleeting_rollup(&envelope)) envelope.flags |= MESSAGE_OF_LOST;
        ring_append(&core->queue, &message_open(&core->places, &envelope)->item.link);
    }
}

void core_route(struct core *core) {
    for (struct link *link; (link = ring_shift(&core->queue)); core->brood_debt += core->brood_ran)
        route(core, (struct message *)link);
    core->brood_ran = false;
}

/* The brood is a stack, on which the present step's lie in the order that they should run in reverse. */
static void stack_hatched(struct core *core) {
    for (size_t low = core->brood.count - core->hatched, high = core->brood.count; low + 1 < high; low++) {
        void **a = deque_at(&core->brood, low), **b = deque_at(&core->brood, --high), *first = *a;
        *a = *b;
        *b = first;
    }
    core->hatched = 0;
}

static struct instance *next_ready(struct core *core) {
    core->counts.ready--;
    if (LIKELY(!core->brood.count)) return deque_shift(&core->ready);
    if (core->hatched) stack_hatched(core);
    if (core->ready.count && core->brood_debt) {
        core->brood_debt--;
        return deque_shift(&core->ready);
    }
    core->brood_debt = 1;
    core->brood_ran = true;
    return core->turns % OLDEST_BROOD_SHARE ? deque_pop(&core->brood) : deque_shift(&core->brood);
}

bool core_work(struct core *core) {
    if (UNLIKELY(heap_next_ms(&core->timers) <= core->now_ms)) timer_fire_due(core);
    core_route(core);
    if (UNLIKELY(core->paused.count)) cascade_unpause(core);
    core->turns++;
    bool sweeps = core->sweeps[PACE_OWN].left || core->sweeps[PACE_RELAY].left;
    if (UNLIKELY(sweeps) && (core->turns % SWEEP_SHARE == 1 || !core->counts.ready)) {
        flow_sweep_one(core);
        return true;
    }
    if (!core->counts.ready) return heap_next_ms(&core->timers) <= core->now_ms;
    struct instance *instance = next_ready(core);
    if (instance->presence == PRESENCE_LIVE) turn_take(core, instance);
    instance->flags &= ~INSTANCE_READY;
    if (instance->presence != PRESENCE_LIVE) {
        instance_vacate(core, instance);
    } else if (UNLIKELY(instance->phase) && !turn_has_step(instance) && cascade_must_pause(core, instance)) {
        instance->flags |= INSTANCE_READY;
        deque_push(&core->paused, instance);
    } else if (turn_has_step(instance) || (UNLIKELY(instance->phase) && ending_can_advance(instance))) {
        core_ready(core, instance);
    }
    return true;
}

static void gather_built_in(struct instance *instance, void *all) {
    if (instance->presence == PRESENCE_LIVE && instance->version->built_in) instances_add(all, instance);
}

void core_bereave(struct core *core) {
    struct buffer all = {0};
    core_visit(core, gather_built_in, &all);
    for (size_t i = 0; i < instances_count(&all); i++) {
        struct instance *instance = instances_of(&all)[i];
        if (instance->version->built_in->bereave) instance->version->built_in->bereave(core, instance);
    }
    buffer_free(&all);
}

struct census {
    row_visitor visit;
    void *context;
};

static void count_in(struct instance *instance, void *context) {
    const struct census *census = context;
    if (instance->presence != PRESENCE_LIVE || instance_is_durable(instance)) return;
    struct row row = ledger_row(instance);
    census->visit(census->context, &row);
}

void core_census(struct core *core, row_visitor visit, void *context) {
    core_visit(core, count_in, &(struct census){visit, context});
}
