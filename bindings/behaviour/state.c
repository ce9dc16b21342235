/* The proxies' metatable. */
#include <limits.h>
#include <math.h>

#include "behaviour/state_order.h"
#include "behaviour/state_parts.h"

static _Noreturn void raise_read_only(lua_State *L, const char *running) {
    value_push_where(L);
    lua_pushfstring(L, "%s cannot change the state", running);
    lua_concat(L, 2);
    lua_error(L);
    __builtin_unreachable();
}

/* The proxy's key path. It takes a search, so it is for errors alone. */
static struct quote locate(lua_State *L, const struct machine *machine, int proxy) {
    struct quote path = {"(a table from the state)"};
    if (machine->barrier.root <= 0) return path;
    lua_rawgeti(L, LUA_REGISTRYINDEX, machine->barrier.root);
    value_locate(L, &machine->values, -1, proxy, "state", &path);
    lua_pop(L, 1);
    return path;
}

static _Noreturn void raise_unfit_key(lua_State *L, const struct machine *machine, int proxy) {
    struct quote path = locate(L, machine, proxy);
    value_raise(L, STEMMA_BAD_VALUE,
                "%s cannot have a key that is %s: keys are booleans, numbers and strings", path.text,
                value_describe(L, -2).text);
}

static _Noreturn void raise_unfit_value(lua_State *L, const struct machine *machine, int proxy) {
    msgpack_object key = value_key(L, -2);
    struct quote path = quote_key_path(locate(L, machine, proxy).text, &key, 1);
    value_raise_unfit(L, &machine->values, -1, path.text, VALUE_IN_STATE);
}

static inline bool is_fit_key(lua_State *L, int index) {
    int type = lua_type(L, index);
    return type == LUA_TNUMBER ? !isnan(lua_tonumber(L, index)) : value_is_key_type(type);
}

/* Writes the key and value on top, and leaves three slots to drop. `proxy` is an absolute index. */
static inline void write_through(lua_State *L, int proxy) {
    struct machine *machine = machine_of(L);
    if (UNLIKELY(machine->barrier.read_only)) raise_read_only(L, machine->barrier.read_only);
    if (UNLIKELY(!is_fit_key(L, -2))) raise_unfit_key(L, machine, proxy);
    if (!value_is_key_type(lua_type(L, -1)) && !state_try_adopt(L, machine))
        raise_unfit_value(L, machine, proxy);
    lua_rawgetp(L, proxy, &value_proxy_key);
    state_log_write(L, &machine->barrier);
    lua_pushvalue(L, -3);
    lua_pushvalue(L, -3);
    state_order_write(L, &machine->barrier, -3);
}

static bool is_within(lua_Integer first, lua_Unsigned count, lua_Unsigned length) {
    return first >= 1 && count <= length && (lua_Unsigned)first <= length + 2 - count;
}

bool state_move(lua_State *L, int table, lua_Integer from, lua_Unsigned count, lua_Integer to) {
    enum { FEW_ITEMS = 16 };
    struct machine *machine = machine_of(L);
    if (count <= FEW_ITEMS || machine->barrier.read_only ||
        value_mark(L, &machine->values, table) != MARK_STATE)
        return false;
    value_need_stack(L, 10);
    lua_rawgetp(L, table, &value_proxy_key);
    int backing = lua_gettop(L);
    lua_Unsigned length = lua_rawlen(L, backing);
    bool fits = length < INT_MAX && is_within(from, count, length) && is_within(to, count, length);
    if (fits) state_log_items(L, &machine->barrier, to, to + (lua_Integer)count - 1);
    for (lua_Unsigned turn = 0; fits && turn < count; turn++) {
        lua_Integer at = (lua_Integer)(to > from ? count - 1 - turn : turn);
        guard_pace(L, turn);
        lua_pushinteger(L, to + at);
        lua_rawgeti(L, backing, from + at);
        state_order_write(L, &machine->barrier, backing);
    }
    lua_pop(L, 1);
    return fits;
}

static inline bool has_item(lua_State *L, int backing, lua_Integer position) {
    bool present = lua_rawgeti(L, backing, position) != LUA_TNIL;
    lua_pop(L, 1);
    return present;
}

/* Lua's own `#` starts from the size of the array part, which a restored table does not share with the
 * live one. This search starts from nothing, and takes some 40 lookups in a list of a million. */
lua_Integer state_length(lua_State *L, int backing) {
    lua_Integer present = 0, absent = 1;
    while (has_item(L, backing, absent)) {
        if (absent == LUA_MAXINTEGER) return absent;
        present = absent;
        absent = absent > LUA_MAXINTEGER / 2 ? LUA_MAXINTEGER : absent * 2;
    }
    while (absent - present > 1) {
        lua_Integer middle = present + (absent - present) / 2;
        *(has_item(L, backing, middle) ? &present : &absent) = middle;
    }
    return present;
}

/* No script can reach these, so their first argument is always a proxy. */
static int proxy_index(lua_State *L) {
    lua_rawgetp(L, 1, &value_proxy_key);
    lua_pushvalue(L, 2);
    lua_rawget(L, 3);
    return 1;
}

static int proxy_newindex(lua_State *L) {
    write_through(L, 1);
    return 0;
}

static int proxy_len(lua_State *L) {
    lua_rawgetp(L, 1, &value_proxy_key);
    lua_pushinteger(L, state_length(L, -1));
    return 1;
}

static int proxy_tostring(lua_State *L) {
    lua_rawgetp(L, 1, &value_proxy_key);
    enum mark mark = value_mark(L, &machine_of(L)->values, -1);
    if (mark == MARK_ERROR || mark == MARK_BUG) return value_error_tostring(L);
    lua_pushliteral(L, "table");
    return 1;
}

void state_open(lua_State *L) {
    static const luaL_Reg events[] = {
        {"__index", proxy_index},       {"__newindex", proxy_newindex}, {"__len", proxy_len},
        {"__tostring", proxy_tostring}, {"__metatable", NULL},          {NULL, NULL},
    };
    struct machine *machine = machine_of(L);
    lua_rawgeti(L, LUA_REGISTRYINDEX, machine->values.marks[MARK_STATE].reference);
    luaL_setfuncs(L, events, 0);
    lua_pop(L, 1);
    machine->barrier = (struct barrier){.root = LUA_NOREF};
    state_log_open(L, &machine->barrier);
}
