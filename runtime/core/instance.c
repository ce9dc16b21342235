#include <assert.h>

#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"

struct extras *instance_make_extras(struct instance *instance) {
    instance->extras = memory_zeroed(sizeof *instance->extras);
    instance->extras->instance = instance;
    return instance->extras;
}

struct instance *instance_new(struct core *core, struct place *place, size_t scope, struct instance *parent) {
    struct instance *instance = memory_alloc(sizeof *instance);
    *instance = (struct instance){.place = place_hold(place),
                                  .twin = place->instances,
                                  .parent = parent,
                                  .scope = (uint16_t)scope,
                                  .presence = PRESENCE_ABSENT};
    if (parent) parent->residents++;
    core->counts.resident++;
    return place->instances = instance;
}

static void free_items(struct core *core, struct instance *instance) {
    for (enum list list = 0; list < (instance->extras ? LIST_COUNT : LIST_COMMON); list++) {
        for (struct item *item; (item = item_first(instance, list));) {
            item_detach(core, instance, item);
            item_free(core, list, item);
        }
    }
    if (!instance->extras) return;
    attempt_free(core, instance);
    heap_remove(&core->timers, &instance->extras->slot);
    heap_free(&instance->extras->timers);
    tally_free(instance->extras);
    askers_free(instance->extras);
    free(instance->extras);
}

void instance_clear(struct core *core, struct instance *instance) {
    if (instance->presence == PRESENCE_ABSENT) return;
    if (instance->presence == PRESENCE_LIVE && !instance_is_durable(instance)) core->counts.memory_only--;
    mind_sleep(core, instance);
    if (UNLIKELY(EXTRA(instance, built))) instance->version->built_in->sleep(core, instance->extras->built);
    if (instance->suspect) probe_acquit(core, instance);
    flow_forget(core, instance);
    free_items(core, instance);
    *instance = (struct instance){.place = instance->place,
                                  .twin = instance->twin,
                                  .parent = instance->parent,

                                  .ledger = instance->ledger,
                                  .flags = instance->flags & (INSTANCE_READY | INSTANCE_DIRTY),
                                  .residents = instance->residents,
                                  .scope = instance->scope,
                                  .presence = PRESENCE_ABSENT};
}

void instance_free(struct core *core, struct instance *instance) {
    struct instance *parent = instance->parent, **at = &instance->place->instances;
    instance_clear(core, instance);
    if (instance->ledger) ledger_free(core, instance);
    while (*at != instance) at = &(*at)->twin;
    *at = instance->twin;
    place_release(&core->places, instance->place);
    core->counts.resident--;
    free(instance);
    if (!parent || --parent->residents) return;
    if (parent->ledger && !parent->ledger->age.next) ledger_age(core, parent);
    instance_vacate(core, parent);
}

void instance_vacate(struct core *core, struct instance *instance) {
    bool needed = instance->residents || instance->ledger || instance_has(instance, INSTANCE_READY);
    if (instance->presence == PRESENCE_ABSENT && !needed) instance_free(core, instance);
}

enum status instance_status(struct instance *instance) {
    if (instance->presence == PRESENCE_FORWARD) return STATUS_FORWARD;
    if (instance->presence == PRESENCE_KEY) return STATUS_KEY;
    if (instance->presence == PRESENCE_TOTALS) return STATUS_TOTALS;
    if (instance->presence == PRESENCE_RECORD) return (enum status)outcome_of(instance)->number;
    assert(instance->presence == PRESENCE_LIVE);
    if (instance_has(instance, INSTANCE_STALLED)) return STATUS_STALLED;
    if (instance_has(instance, INSTANCE_SUSPENDED)) return STATUS_SUSPENDED;
    return instance_is_ending(instance) ? STATUS_ENDING : STATUS_RUNNING;
}

void instance_set(struct core *core, struct instance *instance, uint32_t flags, bool on) {
    uint32_t changed = on ? instance->flags | flags : instance->flags & ~flags;
    if (changed == instance->flags) return;
    bool shows = change_is_wanted(core) && instance->presence == PRESENCE_LIVE;
    enum status before = shows ? instance_status(instance) : STATUS_RUNNING;
    instance->flags = changed;
    if (flags & (INSTANCE_SUSPENDED | INSTANCE_STALLED | INSTANCE_UNSTARTED)) flow_touch(core, instance);
    if (shows && instance_status(instance) != before)
        change_status(core, instance, instance_status(instance));
    ledger_note(core, instance);
}

uint16_t instance_private_size(const struct instance *instance) {
    return instance->version && instance_trait(instance, TRAIT_PRIVATE) ? instance->place->size
                                                                        : instance->private_size;
}
