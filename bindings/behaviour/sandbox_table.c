/* The table library. A table's length says little of its size, so every loop heeds the guard. Proxies
 * are read and written through their metamethods. */
#include "behaviour/sandbox_order.h"

#include <limits.h>

static lua_Integer check_length(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    return luaL_len(L, 1);
}

/* Indexes wrap around, as Lua's integers do. */
static lua_Integer offset(lua_Integer index, lua_Unsigned by) {
    return (lua_Integer)((lua_Unsigned)index + by);
}

/* From argument 1 to the table at `target`. */
static void move_items(lua_State *L, lua_Integer from, lua_Unsigned count, int target, lua_Integer to,
                       bool backwards) {
    if (lua_rawequal(L, 1, target) && state_move(L, 1, from, count, to)) return;
    for (lua_Unsigned turn = 0; turn < count; turn++) {
        lua_Unsigned at = backwards ? count - 1 - turn : turn;
        guard_pace(L, turn);
        lua_geti(L, 1, offset(from, at));
        lua_seti(L, target, offset(to, at));
    }
}

static int table_insert(lua_State *L) {
    lua_Integer end = offset(check_length(L), 1), position = end;
    int arguments = lua_gettop(L);
    if (arguments == 3) {
        position = luaL_checkinteger(L, 2);
        luaL_argcheck(L, position >= 1 && position <= end, 2, "position out of bounds");
        move_items(L, position, (lua_Unsigned)(end - position), 1, offset(position, 1), true);
    } else if (arguments != 2) {
        sandbox_raise(L, "wrong number of arguments to 'insert'");
    }
    lua_seti(L, 1, position);
    return 0;
}

static int table_remove(lua_State *L) {
    lua_Integer length = check_length(L), position = luaL_optinteger(L, 2, length);
    luaL_argcheck(L, position == length || (position >= 1 && position - 1 <= length), 2,
                  "position out of bounds");
    lua_geti(L, 1, position);
    if (position < length) move_items(L, position + 1, (lua_Unsigned)(length - position), 1, position, false);
    lua_pushnil(L);
    lua_seti(L, 1, position < length ? length : position);
    return 1;
}

static int table_move(lua_State *L) {
    lua_Integer first = luaL_checkinteger(L, 2), last = luaL_checkinteger(L, 3), to = luaL_checkinteger(L, 4);
    int target = lua_isnoneornil(L, 5) ? 1 : 5;
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, target, LUA_TTABLE);
    if (first <= last) {
        lua_Integer span, end;
        if (__builtin_sub_overflow(last, first, &span) || span == LUA_MAXINTEGER)
            luaL_argerror(L, 3, "too many elements to move");
        if (__builtin_add_overflow(to, span, &end)) luaL_argerror(L, 4, "destination wrap around");
        move_items(L, first, (lua_Unsigned)span + 1, target, to,
                   to > first && to <= last && lua_rawequal(L, 1, target));
    }
    lua_pushvalue(L, target);
    return 1;
}

static int table_concat(lua_State *L) {
    lua_Integer length = check_length(L);
    size_t separator_size;
    const char *separator = luaL_optlstring(L, 2, "", &separator_size);
    lua_Integer first = luaL_optinteger(L, 3, 1), last = luaL_optinteger(L, 4, length);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (lua_Integer at = first; at <= last; at++) {
        guard_pace(L, (uint64_t)at);
        lua_geti(L, 1, at);
        if (!lua_isstring(L, -1))
            sandbox_raise(L, "invalid value (%s) at index %I in table for 'concat'", luaL_typename(L, -1),
                          at);
        luaL_addvalue(&text);
        if (at == last) break;
        luaL_addlstring(&text, separator, separator_size);
    }
    luaL_pushresult(&text);
    return 1;
}

static int table_unpack(lua_State *L) {
    lua_Integer first = luaL_optinteger(L, 2, 1);
    lua_Integer last = lua_isnoneornil(L, 3) ? luaL_len(L, 1) : luaL_checkinteger(L, 3), span;
    if (first > last) return 0;
    if (__builtin_sub_overflow(last, first, &span) || span >= INT_MAX || !lua_checkstack(L, (int)span + 1))
        sandbox_raise(L, "too many results to unpack");
    for (lua_Integer turn = 0; turn <= span; turn++) {
        guard_pace(L, (uint64_t)turn);
        lua_geti(L, 1, first + turn);
    }
    return (int)span + 1;
}

enum { SORT_FUNCTION = 2, SORT_VALUES = 3 };

static bool less_by_function(lua_State *L, const struct order_item *a, const struct order_item *b) {
    lua_pushvalue(L, SORT_FUNCTION);
    lua_rawgeti(L, SORT_VALUES, a->position);
    lua_rawgeti(L, SORT_VALUES, b->position);
    lua_call(L, 2, 1);
    bool is_less = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return is_less;
}

static bool less_by_operator(lua_State *L, const struct order_item *a, const struct order_item *b) {
    lua_rawgeti(L, SORT_VALUES, a->position);
    lua_rawgeti(L, SORT_VALUES, b->position);
    bool is_less = lua_compare(L, -2, -1, LUA_OPLT);
    lua_pop(L, 2);
    return is_less;
}

/* Sorts a copy, so a comparison that raises leaves the table as it was. */
static int table_sort(lua_State *L) {
    lua_Integer count = check_length(L);
    if (count < 2) return 0;
    luaL_argcheck(L, count < INT_MAX, 1, "array too big");
    bool has_function = !lua_isnoneornil(L, SORT_FUNCTION);
    if (has_function) luaL_checktype(L, SORT_FUNCTION, LUA_TFUNCTION);
    lua_settop(L, SORT_FUNCTION);
    lua_createtable(L, (int)count, 0);
    struct order_room room;
    struct order_item *items = order_reserve(L, &room, (size_t)count);
    unsigned kinds = 0;
    for (uint32_t i = 0; i < count; i++) {
        guard_pace(L, i);
        lua_geti(L, 1, items[i].position = i + 1);
        order_read(L, -1, &items[i]);
        kinds |= 1U << items[i].kind;
        lua_rawseti(L, SORT_VALUES, i + 1);
    }
    bool is_plain = kinds < 1U << ORDER_STRING || kinds == 1U << ORDER_STRING;
    order_sort(L, items, (size_t)count, has_function ? less_by_function : is_plain ? NULL : less_by_operator);
    for (uint32_t i = 0; i < count; i++) {
        guard_pace(L, i);
        if (items[i].position == i + 1) continue;
        lua_rawgeti(L, SORT_VALUES, items[i].position);
        lua_seti(L, 1, i + 1);
    }
    return 0;
}

void sandbox_fit_table(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"concat", table_concat}, {"insert", table_insert}, {"move", table_move}, {"remove", table_remove},
        {"sort", table_sort},     {"unpack", table_unpack}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
