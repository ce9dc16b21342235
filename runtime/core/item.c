#include <assert.h>

#include "base/hash.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"

enum { LONGEST_SCAN = 16, ITEM_OVERHEAD_BYTES = 64 };

uint64_t item_name(enum list list, uint64_t about, uint64_t detail) {
    return hash_mix(hash_mix(list, about), detail) | ID_OF_NAME | 1ULL << 62; /* Clear of the fixed ids. */
}

static size_t home(const struct item_index *index, uint64_t id) {
    return (id * 0x9e3779b97f4a7c15U >> 32) & index->mask;
}

static void seat(struct item_index *index, struct item *item) {
    size_t at = home(index, item->id);
    while (index->slots[at]) at = (at + 1) & index->mask;
    index->slots[at] = item;
}

static void resize(struct item_index *index, size_t slots) {
    struct item_index old = *index;
    index->slots = memory_zeroed(slots * sizeof(void *));
    index->mask = slots - 1;
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i]) seat(index, old.slots[i]);
    free(old.slots);
}

void item_index_add(struct item_index *index, struct item *item) {
    if (++index->count > index->mask / 2) resize(index, index->slots ? (index->mask + 1) * 2 : 64);
    seat(index, item);
}

void item_index_remove(struct item_index *index, const struct item *item) {
    size_t hole = home(index, item->id);
    while (index->slots[hole] != item) hole = (hole + 1) & index->mask;
    for (size_t at = (hole + 1) & index->mask; index->slots[at]; at = (at + 1) & index->mask) {
        if (((at - home(index, index->slots[at]->id)) & index->mask) < ((at - hole) & index->mask)) continue;
        index->slots[hole] = index->slots[at];
        hole = at;
    }
    index->slots[hole] = NULL;
    if (--index->count == 0) {
        free(index->slots);
        *index = (struct item_index){0};
    } else if (index->mask > 1024 && index->count < index->mask / 32) {
        resize(index, (index->mask + 1) / 8);
    }
}

struct item *item_index_find(const struct item_index *index, uint64_t id) {
    if (!index->slots) return NULL;
    size_t at = home(index, id);
    while (index->slots[at] && index->slots[at]->id != id) at = (at + 1) & index->mask;
    return index->slots[at];
}

static inline struct link **ring_of(struct instance *instance, enum list list) {
    return list < LIST_COMMON ? &instance->lists[list]
                              : &instance_extras(instance)->lists[list - LIST_COMMON];
}

static inline bool is_findable(enum list list) { return list >= LIST_TASKS && list <= LIST_HOLDING; }
static inline bool is_indexed(const struct instance *instance, enum list list) {
    return is_findable(list) && instance->extras && instance->extras->index.slots;
}

static inline void count(struct core *core, struct instance *instance, struct item *item, int change) {
    enum list list = item->list;
    if (list == LIST_MAIL || list == LIST_ASIDE || list == LIST_GATED || list == LIST_EVENTS) {
        instance->mail += change;
        core->mail_bytes += (size_t)((int64_t)change * ((const struct message *)item)->payload_size);
    }
    if (UNLIKELY(EXTRA(instance, askers))) askers_note(instance, item, change > 0);
    if (LIKELY(list < LIST_COMMON)) return;
    if (list == LIST_FAULTS) instance->extras->faults += change;
    if (item->kind == MESSAGE_FETCH) instance->extras->fetches += change;
    if (item->kind == MESSAGE_TRANSACTION) instance->flags ^= INSTANCE_TRANSACTING;
    if (item->kind == MESSAGE_GATE) core->gates += change;
}

static inline bool is_to_store(const struct instance *instance, const struct item *item) {
    return instance_is_durable(instance) || (item->marks & ITEM_OWED);
}

static inline bool holds_messages(enum list list) { return list != LIST_TASKS && list != LIST_FUTURES; }

size_t item_weight(const struct item *item) {
    if (!holds_messages(item->list)) return ITEM_OVERHEAD_BYTES;
    const struct message *message = (const struct message *)item;
    return (size_t)ITEM_OVERHEAD_BYTES + message->name_size + message->payload_size + message->extra_size;
}

void item_attach(struct core *core, struct instance *instance, enum list list, struct item *item) {
    item->list = (uint8_t)list;
    ring_append(ring_of(instance, list), &item->link);
    if (is_indexed(instance, list)) item_index_add(&instance->extras->index, item);
    count(core, instance, item, 1);
}

void item_add(struct core *core, struct instance *instance, enum list list, struct item *item) {
    const uint32_t owed = MESSAGE_ASKS | MESSAGE_FROM_DURABLE;
    if (!item->id) item->id = instance_serial(instance);
    item->marks |= ITEM_CHANGED;
    if (holds_messages(list) && (item->flags & owed) == owed) item->marks |= ITEM_OWED;
    item_attach(core, instance, list, item);
    if (!is_to_store(instance, item)) return;
    ledger_touch(core, instance);
    core->unsealed_bytes += item_weight(item);
}

void item_detach(struct core *core, struct instance *instance, struct item *item) {
    ring_remove(ring_of(instance, item->list), &item->link);
    if (is_indexed(instance, item->list)) item_index_remove(&instance->extras->index, item);
    count(core, instance, item, -1);
}

void item_remove(struct core *core, struct instance *instance, struct item *item) {
    item_detach(core, instance, item);
    if (UNLIKELY(item->marks & ITEM_STORED)) {
        ledger_touch(core, instance);
        buffer_append(&instance->ledger->dropped, &item->id, sizeof item->id);
        instance->ledger->item_bytes -= item_weight(item);
    }
    item->id = 0;
    item->marks = 0;
}

void item_move(struct core *core, struct instance *instance, enum list list, struct item *item) {
    item_detach(core, instance, item);
    item_add(core, instance, list, item);
}

void item_touch(struct core *core, struct instance *instance, struct item *item) {
    struct link **ring = ring_of(instance, item->list);
    if (ring_last(*ring) != &item->link) {
        ring_remove(ring, &item->link);
        ring_append(ring, &item->link);
    }
    item->marks |= ITEM_CHANGED;
    if (is_to_store(instance, item)) ledger_touch(core, instance);
}

void item_free(struct core *core, enum list list, struct item *item) {
    if (holds_messages(list)) {
        message_free(&core->places, (struct message *)item);
        return;
    }
    if (list == LIST_FUTURES) {
        struct future *future = (struct future *)item;
        if (future->to->child == future) future->to->child = NULL;
        place_release(&core->places, future->to);
    }
    free(item);
}

void item_drop(struct core *core, struct instance *instance, struct item *item) {
    item_remove(core, instance, item);
    item_free(core, item->list, item);
}

void item_drop_all(struct core *core, struct instance *instance, enum list list) {
    for (struct item *item; (item = item_first(instance, list));) item_drop(core, instance, item);
}

static void build_index(struct instance *instance) {
    struct item_index *index = &instance_extras(instance)->index;
    for (enum list list = LIST_TASKS; is_findable(list); list++)
        for (struct item *item = item_first(instance, list); item; item = item_after(instance, item))
            item_index_add(index, item);
}

void *item_find(struct instance *instance, enum list list, uint64_t id) {
    assert(is_findable(list));
    struct item *first = item_first(instance, list);
    if (!first || first->id == id) return first;
    struct item *item = (struct item *)first->link.previous;
    if (item->id == id) return item;
    if (!is_indexed(instance, list)) {
        for (unsigned seen = 0; seen < LONGEST_SCAN; seen++, item = (struct item *)item->link.previous) {
            if (item->id == id) return item;
            if (item == first) return NULL;
        }
        build_index(instance);
    }
    item = item_index_find(&instance->extras->index, id);
    return item && item->list == list ? item : NULL;
}
