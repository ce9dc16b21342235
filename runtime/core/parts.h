/* What all files of the core share. What they call of each other is in parts/, by topic. There a function
 * that is passed a message takes it, unless the message is const. */
#ifndef STEMMA_CORE_PARTS_H
#define STEMMA_CORE_PARTS_H

#include "core/core.h"

/* A buffer of pointers to instances. */
static inline struct instance **instances_of(const struct buffer *buffer) {
    return (struct instance **)(void *)buffer->data;
}
static inline size_t instances_count(const struct buffer *buffer) { return buffer->size / sizeof(void *); }
static inline void instances_add(struct buffer *buffer, struct instance *instance) {
    buffer_append(buffer, &instance, sizeof(void *));
}

/* Has core_work look at the instance. */
static inline void core_ready(struct core *core, struct instance *instance) {
    if (instance_has(instance, INSTANCE_READY)) return;
    instance->flags |= INSTANCE_READY;
    deque_push(&core->ready, instance);
    core->counts.ready++;
}
/* The same for one that may have a million siblings. */
static inline void core_hatch(struct core *core, struct instance *instance) {
    if (instance_has(instance, INSTANCE_READY)) return;
    instance->flags |= INSTANCE_READY;
    deque_push(&core->brood, instance);
    core->hatched++;
    core->counts.ready++;
}
uint64_t core_random(struct core *core);
/* All that are resident, of which it must make and free none. */
void core_visit(struct core *core, void (*visit)(struct instance *, void *), void *context);

#endif
