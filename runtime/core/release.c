/* Letting go of partitions, for another node to take up as after a restart. */
#include "core/parts/errands.h"

static uint32_t partition_of(const struct instance *instance) {
    return envelope_partition(instance_path(instance), instance->scope);
}

/* What would suffer from a restart. An open SQL transaction would also keep its locks. */
static enum pin pin_of(const struct instance *instance) {
    if (instance_has(instance, INSTANCE_DIRTY | INSTANCE_TRANSACTING)) return PIN_FIRM;
    if (EXTRA(instance, fetches)) return PIN_CALLS;
    return instance->presence == PRESENCE_LIVE && !instance_is_durable(instance) ? PIN_MEMORY : PIN_COUNT;
}

static void note_pin(struct instance *instance, void *context) {
    struct partitions *pinned = context;
    enum pin pin = pin_of(instance);
    if (pin != PIN_COUNT) partitions_add(&pinned[pin], partition_of(instance));
}

void core_find_pins(struct core *core, struct partitions pinned[PIN_COUNT]) {
    core_visit(core, note_pin, pinned);
}

struct release {
    const struct partitions *partitions;
    struct buffer instances;
};

static void gather(struct instance *instance, void *context) {
    struct release *release = context;
    if (partitions_have(release->partitions, partition_of(instance)))
        instances_add(&release->instances, instance);
}

/* Gives how many it has taken out. */
static size_t unqueue(struct deque *deque, const struct partitions *partitions) {
    size_t count = deque->count;
    for (size_t i = 0; i < count; i++) {
        struct instance *instance = deque_shift(deque);
        if (!partitions_have(partitions, partition_of(instance))) deque_push(deque, instance);
    }
    return count - deque->count;
}

static void pass_on(struct core *core, struct link **ring, const struct partitions *partitions,
                    struct buffer *out) {
    struct link *staying = NULL;
    for (struct link *link; (link = ring_shift(ring));) {
        struct envelope envelope = message_envelope((struct message *)link);
        if (!envelope_is_for(&envelope, partitions)) {
            ring_append(&staying, link);
            continue;
        }
        envelope_pack(out, &envelope);
        message_free(&core->places, (struct message *)link);
    }
    *ring = staying;
}

void core_release(struct core *core, const struct partitions *partitions, struct buffer *messages) {
    struct release release = {.partitions = partitions};
    core_visit(core, gather, &release);
    core->counts.ready -= unqueue(&core->ready, partitions) + unqueue(&core->brood, partitions);
    core->hatched = 0;
    unqueue(&core->paused, partitions);
    for (size_t i = 0; i < instances_count(&release.instances); i++) {
        struct instance *instance = instances_of(&release.instances)[i];
        if (instance->presence == PRESENCE_LOADING)
            pass_on(core, &instance->lists[LIST_URGENT], partitions, messages);
        if (EXTRA(instance, fetches)) fetch_abandon(core, instance, true);
        instance->parent = NULL;
        instance->flags |= INSTANCE_DIRTY; /* Or freeing a suspect would list it for the next commit. */
        instance_free(core, instance);
    }
    pass_on(core, &core->queue, partitions, messages);
    buffer_free(&release.instances);
}
