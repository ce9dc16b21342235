/* What is stored of an instance, and where. */
#ifndef STEMMA_CORE_PARTS_STORAGE_H
#define STEMMA_CORE_PARTS_STORAGE_H

#include "core/parts.h"

/* ledger.c: what to store, and when to evict. */
struct ledger *ledger_of(struct instance *instance);
void ledger_mark(struct core *core, struct instance *instance);
static inline void ledger_touch(struct core *core, struct instance *instance) {
    if (!instance_has(instance, INSTANCE_DIRTY)) ledger_mark(core, instance);
}
/* For a change that matters only to a durable instance. */
static inline void ledger_note(struct core *core, struct instance *instance) {
    if (instance_is_durable(instance)) ledger_touch(core, instance);
}
/* Once its row has been read or written. That of a record or stub may be carried away at any time. */
static inline void ledger_settle(struct instance *instance) {
    instance->ledger->settled =
        instance->presence != PRESENCE_RECORD && instance->presence != PRESENCE_FORWARD;
}
/* Its columns, but for `change`. */
struct row ledger_row(struct instance *instance);
/* Makes it the last to be evicted. */
void ledger_age(struct core *core, struct instance *instance);
/* For something new at its path, or nothing. If `stored`, its row replaces any that the store may have. */
void ledger_restart(struct core *core, struct instance *instance, bool stored);
void ledger_free(struct core *core, struct instance *instance);

/* image.c: an instance's stored form. */
/* Appends all of it, or what has changed since the last call. */
void image_write(struct instance *instance, bool whole, struct buffer *out);
int image_read(struct core *core, struct instance *instance, struct bytes body, struct error *error);
/* Replaces the instance with what its stored form gives. */
void image_verify(struct core *core, struct instance *instance);

/* move.c: stores are known by their numbers, as in struct row. */
/* -1 if this node has none of that name. */
int move_find_store(const struct core *core, struct bytes name);
static inline uint8_t move_store_of(const struct instance *instance) {
    return instance->ledger ? instance->ledger->store : 0;
}
const char *move_store_name(const struct core *core, const struct instance *instance);
/* For its next row. True if that is a change. What is not durable, or has no store, goes in the main one. */
bool move_bind(struct instance *instance, int store);
int move_check_root(const struct core *core, const struct version *version, struct error *error);
void move_deliver(struct core *core, struct instance *instance, struct message *message);
void move_carry(struct core *core, struct message *message);

#endif
