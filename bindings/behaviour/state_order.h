/* Keeps the keys of a large table in order, so that `next(t)` need not look at them all each time, nor
 * `pairs(t)` sort them. The barrier tells of changes to durable state. A plain table is watched: it gets a
 * metatable that no script sees, which hears of the keys that are added, though not of those that are
 * removed. It is only a cache: what a script sees never depends on it. A `backing` is the absolute index of a
 * proxy's backing, or of a watched table. */
#ifndef STEMMA_BEHAVIOUR_STATE_ORDER_H
#define STEMMA_BEHAVIOUR_STATE_ORDER_H

#include "behaviour/machine.h"

enum { STATE_ORDER_FEW_KEYS = 32 }; /* Looking through these is as quick. */

/* Says that a walk has just looked at every key. The second time, their order is kept. */
void state_order_want(lua_State *L, int backing, bool is_plain);
bool state_order_is_watched(lua_State *L, int index);
/* If the order is kept, pushes the least key, or nil. */
bool state_order_push_first(lua_State *L, int backing);
/* If the order is kept, pushes the sorted keys, which nobody may change but at 0, and gives their count as
 * sandbox_push_signed_keys does. */
bool state_order_push_keys(lua_State *L, int backing, lua_Integer *count);

void state_order_note(lua_State *L, int backing);
/* Every write to a backing comes this way. Takes the key and value off the top. Any index will do. */
static inline void state_order_write(lua_State *L, const struct barrier *barrier, int backing) {
    if (UNLIKELY(barrier->orders)) state_order_note(L, lua_absindex(L, backing));
    lua_rawset(L, backing);
}

#endif
