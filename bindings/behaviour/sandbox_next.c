/* `pairs` and `next` in key order. Both walk a sorted list of the keys, and read each value when they come
 * to it, so fields may be assigned or cleared on the way. */
#include "behaviour/sandbox_order.h"

#include "behaviour/freeze.h"
#include "behaviour/state_order.h"
#include "behaviour/value_parts.h"

enum { FEW_KEYS = 16 };

static const char keys_key; /* In the metatable of a frozen table, whose keys need sorting only once. */

static void read_key(lua_State *L, int index, struct order_item *key) {
    order_read(L, index, key);
    if (UNLIKELY(key->kind == ORDER_NONE))
        sandbox_raise(L, "cannot iterate over keys other than numbers, strings and booleans, since they have "
                         "no order that could be replayed");
}

/* The number of keys; negative unless they are just 1 to that number. */
static lua_Integer count_keys(lua_State *L, int table) {
    lua_Integer count = 0, highest = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        count++;
        if (highest == LUA_MAXINTEGER) continue;
        lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        highest = key < 1 ? LUA_MAXINTEGER : key > highest ? key : highest;
    }
    return highest == count ? count : -count;
}

static void push_sorted_keys(lua_State *L, int table, lua_Integer count) {
    struct order_room room;
    lua_createtable(L, (int)count, 0);
    int keys = lua_gettop(L);
    struct order_item *items = order_reserve(L, &room, (size_t)count);
    uint32_t found = 0;
    for (lua_pushnil(L); lua_next(L, table); found++) {
        lua_pop(L, 1);
        read_key(L, -1, &items[found]);
        items[found].position = found;
    }
    order_sort(L, items, found, NULL);
    /* A second walk, in the same order, moves the keys without making their strings anew. */
    uint32_t *ranks = (uint32_t *)(items + found);
    for (uint32_t i = 0; i < found; i++) ranks[items[i].position] = i + 1;
    for (lua_pushnil(L); lua_next(L, table);) {
        lua_copy(L, -2, -1);
        lua_rawseti(L, keys, *ranks++);
    }
    lua_settop(L, keys);
}

lua_Integer sandbox_push_signed_keys(lua_State *L, int table) {
    table = lua_absindex(L, table);
    lua_Integer count = count_keys(L, table);
    push_sorted_keys(L, table, llabs(count));
    return count;
}

lua_Integer sandbox_push_keys(lua_State *L, int table) { return llabs(sandbox_push_signed_keys(L, table)); }

/* After a look at all the keys of argument 1. */
static void want_order(lua_State *L, int contents, lua_Integer count) {
    if (count <= STATE_ORDER_FEW_KEYS || !machine_of(L)->step) return;
    enum mark mark = value_mark(L, &machine_of(L)->values, 1);
    if (mark == MARK_STATE || mark == MARK_NONE) state_order_want(L, contents, mark == MARK_NONE);
}

static bool may_have_order(lua_State *L, int contents) {
    return contents != 1 || state_order_is_watched(L, 1);
}

static bool push_kept_keys(lua_State *L, int contents, lua_Integer *count) {
    return may_have_order(L, contents) && state_order_push_keys(L, contents, count);
}

/* If argument 1 is frozen, pushes its keys, and maybe more below them. */
static bool push_frozen_keys(lua_State *L, int contents) {
    if (contents == 1 || !freeze_is_frozen(L, 1)) return false;
    lua_getmetatable(L, 1);
    if (lua_rawgetp(L, -1, &keys_key) != LUA_TNIL) return true;
    sandbox_push_keys(L, contents);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, -4, &keys_key);
    return true;
}

/* How many of the keys are not after argument 2. A right hint saves the search. */
static lua_Integer count_passed(lua_State *L, int keys, lua_Integer hint) {
    if (lua_isnil(L, 2)) return 0;
    lua_rawgeti(L, keys, hint);
    bool is_right = lua_rawequal(L, -1, 2);
    lua_pop(L, 1);
    if (LIKELY(is_right)) return hint;
    struct order_item given, key;
    read_key(L, 2, &given);
    lua_Integer low = 0, high = (lua_Integer)lua_rawlen(L, keys);
    while (low < high) {
        lua_Integer middle = (low + high + 1) / 2;
        lua_rawgeti(L, keys, middle);
        order_read(L, -1, &key);
        lua_pop(L, 1);
        if (order_less(&given, &key)) {
            high = middle - 1;
        } else {
            low = middle;
        }
    }
    return low;
}

/* Pushes the first of the keys after argument 2 that still has a value, and that value. Returns its
 * position, or 0. */
static lua_Integer push_following(lua_State *L, int contents, int keys, lua_Integer hint) {
    for (lua_Integer at = count_passed(L, keys, hint) + 1; lua_rawgeti(L, keys, at) != LUA_TNIL; at++) {
        lua_pushvalue(L, -1);
        if (lua_rawget(L, contents) != LUA_TNIL) return at;
        lua_pop(L, 2);
    }
    return 0;
}

/* It asks for the contents at every turn, since the loop's body may put the table into the state. */
static int begin_turn(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 2);
    return sandbox_contents(L, 1);
}

static int return_nil(lua_State *L) {
    lua_pushnil(L);
    return 1;
}

static int iterate_keys(lua_State *L) { /* Upvalues: the keys, and a hint. */
    int contents = begin_turn(L);
    lua_Integer at = push_following(L, contents, lua_upvalueindex(1), lua_tointeger(L, lua_upvalueindex(2)));
    if (!at) return return_nil(L);
    lua_pushinteger(L, at);
    lua_replace(L, lua_upvalueindex(2));
    return 2;
}

static int iterate_array(lua_State *L) { /* Upvalue: the length. */
    int contents = begin_turn(L);
    lua_Integer length = lua_tointeger(L, lua_upvalueindex(1)), passed = lua_tointeger(L, 2);
    for (lua_Integer at = passed < 0 ? 0 : passed; at < length; lua_pop(L, 2)) {
        lua_pushinteger(L, ++at);
        if (lua_rawgeti(L, contents, at) != LUA_TNIL) return 2;
    }
    return return_nil(L);
}

static int return_three(lua_State *L, int status, lua_KContext context) {
    (void)L, (void)status, (void)context;
    return 3;
}

static int base_pairs(lua_State *L) {
    if (luaL_getmetafield(L, 1, "__pairs") != LUA_TNIL) {
        lua_pushvalue(L, 1);
        lua_callk(L, 1, 3, 0, return_three);
        return 3;
    }
    int contents = begin_turn(L);
    lua_Integer count = -1;
    if (!push_frozen_keys(L, contents) && !push_kept_keys(L, contents, &count)) {
        count = count_keys(L, contents);
        want_order(L, contents, -count);
        if (count < 0 && !push_kept_keys(L, contents, &count)) push_sorted_keys(L, contents, -count);
    }
    lua_pushinteger(L, count);
    lua_pushcclosure(L, count < 0 ? iterate_keys : iterate_array, count < 0 ? 2 : 1);
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

/* Pushes the least key after argument 2 and its value, or two nils. Returns the number of keys. */
static lua_Integer push_least(lua_State *L, int contents) {
    struct order_item given, key, least = {.kind = ORDER_NONE};
    bool is_first = lua_isnil(L, 2);
    if (!is_first) read_key(L, 2, &given);
    lua_Integer count = 0;
    lua_pushnil(L);
    for (lua_pushnil(L); lua_next(L, contents); count++) {
        lua_pop(L, 1);
        read_key(L, -1, &key);
        if (!order_less(&key, &least) || !(is_first || order_less(&given, &key))) continue;
        least = key;
        lua_copy(L, -1, -2);
    }
    lua_pushvalue(L, -1);
    lua_rawget(L, contents);
    return count;
}

/* What `next` remembers of a large table: true once a step has gone on from one of its keys, and from the
 * second time the keys, with a hint at 0. It may miss keys that were added since, as Lua allows, so it
 * lasts for one step only: a restored instance must see the same. */
enum { NEXT_MEMORY = lua_upvalueindex(1), NEXT_SERIAL = lua_upvalueindex(2) };

static int recall(lua_State *L) {
    lua_Integer serial = (lua_Integer)guard_serial(machine_of(L)->guard);
    if (lua_tointeger(L, NEXT_SERIAL) != serial) return LUA_TNIL;
    lua_pushvalue(L, 1);
    return lua_rawget(L, NEXT_MEMORY);
}

static void remember(lua_State *L) { /* Takes the value off the top. */
    lua_Integer serial = (lua_Integer)guard_serial(machine_of(L)->guard);
    if (lua_tointeger(L, NEXT_SERIAL) != serial) {
        sandbox_push_weak(L, "k");
        lua_replace(L, NEXT_MEMORY);
        lua_pushinteger(L, serial);
        lua_replace(L, NEXT_SERIAL);
    }
    lua_pushvalue(L, 1);
    lua_insert(L, -2);
    lua_rawset(L, NEXT_MEMORY);
}

/* The keys are on top. */
static bool follow_keys(lua_State *L, int contents) {
    int keys = lua_gettop(L);
    lua_rawgeti(L, keys, 0);
    lua_Integer at = push_following(L, contents, keys, lua_tointeger(L, -1));
    lua_pushinteger(L, at);
    lua_rawseti(L, keys, 0);
    return at != 0;
}

static int base_next(lua_State *L) {
    int contents = begin_turn(L);
    if (push_frozen_keys(L, contents)) return follow_keys(L, contents) ? 2 : return_nil(L);
    int known = recall(L);
    if (known != LUA_TNIL) {
        bool is_first = lua_isnil(L, 2);
        if (known == LUA_TBOOLEAN && !is_first) {
            if (!push_kept_keys(L, contents, &(lua_Integer){0})) sandbox_push_keys(L, contents);
            lua_pushvalue(L, -1);
            remember(L);
        }
        if (!is_first && follow_keys(L, contents)) return 2;
        lua_pushnil(L);
        remember(L);
    }
    if (lua_isnil(L, 2) && may_have_order(L, contents) && state_order_push_first(L, contents)) {
        lua_pushvalue(L, -1);
        return lua_rawget(L, contents) == LUA_TNIL ? 1 : 2;
    }
    lua_Integer count = push_least(L, contents);
    if (lua_isnil(L, 2)) want_order(L, contents, count);
    if (lua_isnil(L, -1)) return 1;
    if (count > FEW_KEYS && !lua_isnil(L, 2)) {
        lua_pushboolean(L, true);
        remember(L);
    }
    return 2;
}

void sandbox_fit_next(lua_State *L) {
    lua_pushcfunction(L, base_pairs);
    lua_setfield(L, -2, "pairs");
    lua_pushnil(L);
    lua_pushinteger(L, -1);
    lua_pushcclosure(L, base_next, 2);
    lua_setfield(L, -2, "next");
}
