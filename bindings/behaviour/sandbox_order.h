/* The one order of keys (numbers, strings by their bytes, false, true), and a stable sort. */
#ifndef STEMMA_BEHAVIOUR_SANDBOX_ORDER_H
#define STEMMA_BEHAVIOUR_SANDBOX_ORDER_H

#include "behaviour/sandbox_parts.h"

enum order_kind { ORDER_INTEGER, ORDER_FLOAT, ORDER_STRING, ORDER_BOOLEAN, ORDER_NONE };

/* A value outside Lua. Something must keep its string alive. */
struct order_item {
    enum order_kind kind;
    uint32_t position; /* The caller's own. */
    union {
        lua_Integer integer; /* Also a boolean. */
        lua_Number number;
        struct bytes string;
    };
};

/* Room for a sort. A large one is a userdata, which this pushes, so that a raise frees it. */
struct order_room {
    struct order_item few[2 * 16];
};
struct order_item *order_reserve(lua_State *L, struct order_room *room, size_t count);

/* Leaves the position alone. NaN is ORDER_NONE. */
void order_read(lua_State *L, int index, struct order_item *item);
bool order_less(const struct order_item *a, const struct order_item *b);

typedef bool (*order_test)(lua_State *L, const struct order_item *a, const struct order_item *b);
/* Sorts what order_reserve gave; by order_less if `less` is NULL. Any `less` is safe, and may raise. */
void order_sort(lua_State *L, struct order_item *items, size_t count, order_test less);

#endif
