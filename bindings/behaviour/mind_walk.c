/* Copying and comparing whole states, for upgrades. Both work through a queue, since a state has any depth.
 */
#include "behaviour/self.h"

/* On the main thread's stack. */
enum { SLOT_SEEN = 1, SLOT_QUEUE, SLOT_FIRST, SLOT_SECOND };

/* Replaces the value on top by its copy, which is empty until its turn in the queue. */
static void copy_later(lua_State *L, lua_Integer *queued) {
    if (!lua_istable(L, -1)) return;
    if (value_open_proxy(L, -1)) { /* It is frozen. */
        lua_pop(L, 1);
        return;
    }
    lua_pushvalue(L, -1);
    if (lua_rawget(L, SLOT_SEEN) == LUA_TNIL) {
        lua_newtable(L);
        lua_replace(L, -2);
        if (lua_getmetatable(L, -2)) lua_setmetatable(L, -2);
        lua_pushvalue(L, -2);
        lua_rawseti(L, SLOT_QUEUE, ++*queued);
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -2);
        lua_rawset(L, SLOT_SEEN);
    }
    lua_replace(L, -2);
}

static int copy_plain(lua_State *L, int state) {
    lua_Integer queued = 0;
    lua_newtable(L);
    lua_newtable(L);
    push_reference(L, state);
    copy_later(L, &queued);
    int copy = luaL_ref(L, LUA_REGISTRYINDEX);
    for (lua_Integer at = 1; at <= queued; at++, lua_settop(L, SLOT_QUEUE)) {
        lua_rawgeti(L, SLOT_QUEUE, at);
        lua_pushvalue(L, SLOT_FIRST);
        lua_rawget(L, SLOT_SEEN);
        for (lua_pushnil(L); lua_next(L, SLOT_FIRST); lua_pop(L, 1)) {
            lua_pushvalue(L, -2);
            copy_later(L, &queued);
            lua_pushvalue(L, -2);
            copy_later(L, &queued);
            lua_rawset(L, SLOT_SECOND);
        }
    }
    lua_settop(L, 0);
    return copy;
}

void mind_copy(struct machine *machine, struct mind *from, struct mind *to, bool durable) {
    if (!from->state) return;
    if (!durable) {
        to->state = copy_plain(machine->L, from->state);
        return;
    }
    struct buffer snapshot = {0};
    struct error unused;
    mind_save(machine, from, &snapshot);
    mind_restore(machine, to, buffer_bytes(&snapshot), &unused);
    buffer_free(&snapshot);
}

/* The queue has two tables for each pair. False if the two values on top differ as far as can be seen here.
 */
static bool compare_later(lua_State *L, lua_Integer *queued) {
    if (!lua_istable(L, -1) || !lua_istable(L, -2))
        return lua_rawequal(L, -1, -2) ||
               (!lua_rawequal(L, -1, -1) && !lua_rawequal(L, -2, -2)); /* Or NaN. */
    const void *pair[] = {lua_topointer(L, -2), lua_topointer(L, -1)};
    lua_pushlstring(L, (const char *)pair, sizeof pair);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, SLOT_SEEN) == LUA_TNIL) {
        lua_pushvalue(L, -2);
        lua_pushboolean(L, true);
        lua_rawset(L, SLOT_SEEN);
        for (int i = 0; i < 2; i++) {
            lua_pushvalue(L, -4 + i);
            lua_rawseti(L, SLOT_QUEUE, ++*queued);
        }
    }
    lua_pop(L, 2);
    return true;
}

/* Goes through the keys of one. If one of them differs, it is left third from the top. */
static bool compare_keys(lua_State *L, int walked, lua_Integer *queued) {
    for (lua_pushnil(L); lua_next(L, walked); lua_pop(L, 2)) {
        lua_pushvalue(L, -2);
        int type = lua_rawget(L, SLOT_FIRST + SLOT_SECOND - walked);
        if (walked == SLOT_FIRST ? !compare_later(L, queued) : type == LUA_TNIL) return false;
    }
    return true;
}

static void name_difference(struct machine *machine, lua_Integer at, struct buffer *out) {
    lua_State *L = machine->L;
    msgpack_object key = value_key(L, -3);
    struct quote table = {"state"};
    lua_rawgeti(L, SLOT_QUEUE, 1);
    lua_rawgeti(L, SLOT_QUEUE, at);
    if (at > 1) value_locate(L, &machine->values, lua_gettop(L) - 1, lua_gettop(L), "state", &table);
    buffer_printf(out, "%s", quote_key_path(table.text, &key, 1).text);
}

bool mind_equal(struct machine *machine, const struct mind *a, const struct mind *b,
                struct buffer *difference) {
    lua_State *L = machine->L;
    lua_Integer queued = 0;
    bool equal = true;
    lua_newtable(L);
    lua_newtable(L);
    mind_push_state(L, a);
    mind_push_state(L, b);
    compare_later(L, &queued);
    for (lua_Integer at = 1; equal && at < queued; at += 2) {
        lua_settop(L, SLOT_QUEUE);
        for (int i = 0; i < 2; i++) {
            lua_rawgeti(L, SLOT_QUEUE, at + i);
            value_unwrap(L, &machine->values);
        }
        equal = compare_keys(L, SLOT_FIRST, &queued) && compare_keys(L, SLOT_SECOND, &queued);
        if (!equal) name_difference(machine, at, difference);
    }
    lua_settop(L, 0);
    return equal;
}
