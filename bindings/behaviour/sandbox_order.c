#include "behaviour/sandbox_order.h"

#include <math.h>

struct order_item *order_reserve(lua_State *L, struct order_room *room, size_t count) {
    if (2 * count <= COUNT_OF(room->few)) return room->few;
    return lua_newuserdatauv(L, (count + count / 2) * sizeof(struct order_item), 0);
}

void order_read(lua_State *L, int index, struct order_item *item) {
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        item->kind = ORDER_STRING;
        item->string.data = lua_tolstring(L, index, &item->string.size);
    } else if (lua_isinteger(L, index)) {
        item->kind = ORDER_INTEGER;
        item->integer = lua_tointeger(L, index);
    } else if (type == LUA_TNUMBER) {
        item->number = lua_tonumber(L, index);
        item->kind = isnan(item->number) ? ORDER_NONE : ORDER_FLOAT;
    } else {
        item->kind = type == LUA_TBOOLEAN ? ORDER_BOOLEAN : ORDER_NONE;
        item->integer = lua_toboolean(L, index);
    }
}

/* Wide enough for both kinds to be exact. */
static long double widen(const struct order_item *item) {
    return item->kind == ORDER_INTEGER ? (long double)item->integer : item->number;
}

bool order_less(const struct order_item *a, const struct order_item *b) {
    if (a->kind != b->kind) {
        bool are_numbers = a->kind <= ORDER_FLOAT && b->kind <= ORDER_FLOAT;
        return are_numbers ? widen(a) < widen(b) : a->kind < b->kind;
    }
    if (a->kind == ORDER_STRING) return bytes_compare(a->string, b->string) < 0;
    return a->kind == ORDER_FLOAT ? a->number < b->number : a->integer < b->integer;
}

struct sort {
    lua_State *L;
    order_test less;
    struct order_item *spare;
    uint64_t turns;
};

static bool is_before(struct sort *sort, const struct order_item *a, const struct order_item *b) {
    if (++sort->turns % 32 == 0) guard_check(sort->L);
    return sort->less ? sort->less(sort->L, a, b) : order_less(a, b);
}

static void merge_sort(struct sort *sort, struct order_item *items, size_t count) {
    if (count < 2) return;
    size_t half = count / 2, left = 0, right = half;
    merge_sort(sort, items, half);
    merge_sort(sort, items + half, count - half);
    if (count > 8 && !is_before(sort, &items[half], &items[half - 1])) return;
    struct order_item *spare = memcpy(sort->spare, items, half * sizeof *items), *out = items;
    while (left < half && right < count)
        *out++ = is_before(sort, &items[right], &spare[left]) ? items[right++] : spare[left++];
    while (left < half) *out++ = spare[left++];
}

void order_sort(lua_State *L, struct order_item *items, size_t count, order_test less) {
    merge_sort(&(struct sort){L, less, items + count, 0}, items, count);
}
