/* Metatables and raw access. A script's metatable is never installed: it could gain __mode or __concat
 * later, and once frozen it is hollow. Its tables share a private, checked copy of its metamethods, which
 * is brought up to date by each setmetatable, and when its file has loaded. */
#include "behaviour/sandbox_parts.h"

#include "behaviour/freeze.h"
#include "behaviour/state_order.h"

static const char original_key; /* In a copy. */
static const char copy_key;     /* In the metatable of a frozen original. */

/* Debian's 5.4.4 uses freed memory when a __concat grows the stack. */
static bool has_faulty_concat(void) { return strstr(lua_ident, "Lua 5.4.4 ") != NULL; }

static void check_metamethod(lua_State *L, const char *name, int value) {
    if (!strcmp(name, "__gc") || !strcmp(name, "__mode"))
        sandbox_raise(L, "%s is not available, since what it does could not be replayed", name);
    if (!strcmp(name, "__concat") && has_faulty_concat())
        sandbox_raise(L, "__concat is not available, since it is unsafe in Lua 5.4.4; use __tostring");
    /* Lua follows a ring of callable tables for hours, with no hook. */
    if (!strcmp(name, "__call") && !lua_isfunction(L, value)) sandbox_raise(L, "__call must be a function");
}

static int return_one(lua_State *L, int status, lua_KContext context) {
    (void)L, (void)status, (void)context;
    return 1;
}

/* Stands in for an __index that the original lacks as yet: classes often set theirs after setmetatable. */
static int index_late(lua_State *L) {
    lua_pushliteral(L, "__index");
    int type = lua_rawget(L, lua_upvalueindex(1));
    if (type == LUA_TFUNCTION) {
        lua_insert(L, 1);
        lua_callk(L, 2, 1, 0, return_one);
    } else if (type != LUA_TNIL) {
        lua_pushvalue(L, 2);
        lua_gettable(L, -2);
    }
    return 1;
}

static void refresh_copy(lua_State *L, int copy, int original, bool is_final) {
    int top = lua_gettop(L), contents = sandbox_contents(L, original);
    for (lua_pushnil(L); lua_next(L, copy);) {
        lua_pop(L, 1);
        if (lua_type(L, -1) != LUA_TSTRING) continue;
        lua_pushvalue(L, -1);
        lua_pushnil(L);
        lua_rawset(L, copy);
    }
    for (lua_pushnil(L); lua_next(L, contents); lua_pop(L, 1)) {
        if (lua_type(L, -2) != LUA_TSTRING || strncmp(lua_tostring(L, -2), "__", 2) != 0) continue;
        check_metamethod(L, lua_tostring(L, -2), -1);
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -2);
        lua_rawset(L, copy);
    }
    if (!is_final && lua_getfield(L, copy, "__index") == LUA_TNIL) {
        lua_pushvalue(L, contents);
        lua_pushcclosure(L, index_late, 1);
        lua_setfield(L, copy, "__index");
    }
    lua_settop(L, top);
}

bool sandbox_settle_metatable(lua_State *L, int index) {
    index = lua_absindex(L, index);
    if (lua_rawgetp(L, index, &original_key) == LUA_TNIL) {
        lua_pop(L, 1);
        return false;
    }
    refresh_copy(L, index, lua_gettop(L), true);
    return true;
}

static void push_new_copy(lua_State *L, int original, bool is_final) {
    lua_createtable(L, 0, 2);
    lua_pushvalue(L, original);
    lua_rawsetp(L, -2, &original_key);
    refresh_copy(L, lua_gettop(L), original, is_final);
}

/* May leave more below it. `copies` is weak, and maps originals that can still change to their copies. */
static void push_copy(lua_State *L, int original, int copies) {
    if (lua_getmetatable(L, original)) {
        if (lua_rawgetp(L, -1, &copy_key) != LUA_TNIL) return;
        if (freeze_is_frozen(L, original)) {
            push_new_copy(L, original, true);
            lua_pushvalue(L, -1);
            lua_rawsetp(L, -4, &copy_key);
            return;
        }
    }
    lua_pushvalue(L, original);
    if (lua_rawget(L, copies) != LUA_TNIL) {
        refresh_copy(L, lua_gettop(L), original, false);
        return;
    }
    push_new_copy(L, original, false);
    lua_pushvalue(L, original);
    lua_pushvalue(L, -2);
    lua_rawset(L, copies);
}

static void check_replaceable(lua_State *L, int table) {
    enum mark mark = value_mark(L, &machine_of(L)->values, table);
    if (mark == MARK_STATE) value_raise(L, STEMMA_BAD_VALUE, "a table in self.state cannot have a metatable");
    if (mark != MARK_OTHER) return;
    if (freeze_is_frozen(L, table)) freeze_refuse(L, "the metatable");
    lua_getmetatable(L, table);
    if (lua_rawgetp(L, -1, &original_key) == LUA_TNIL || lua_getfield(L, -2, "__metatable") != LUA_TNIL)
        sandbox_raise(L, "cannot change a protected metatable");
}

static int base_setmetatable(lua_State *L) {
    int type = lua_type(L, 2);
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_argexpected(L, type == LUA_TNIL || type == LUA_TTABLE, 2, "nil or table");
    check_replaceable(L, 1);
    lua_settop(L, 2);
    if (type == LUA_TTABLE) push_copy(L, 2, lua_upvalueindex(1));
    lua_setmetatable(L, 1);
    lua_settop(L, 1);
    return 1;
}

static int base_getmetatable(lua_State *L) {
    luaL_checkany(L, 1);
    bool is_table = lua_istable(L, 1);
    int holder = is_table ? sandbox_contents(L, 1) : 1;
    bool is_marked = is_table && value_mark(L, &machine_of(L)->values, holder) != MARK_OTHER;
    if (is_marked || !lua_getmetatable(L, holder)) {
        lua_pushnil(L);
    } else if (lua_getfield(L, -1, "__metatable") == LUA_TNIL) {
        lua_rawgetp(L, -2, &original_key);
    }
    return 1;
}

static int base_rawget(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checkany(L, 2);
    int contents = sandbox_contents(L, 1);
    lua_pushvalue(L, 2);
    lua_rawget(L, contents);
    return 1;
}

static int base_rawset(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checkany(L, 2);
    luaL_checkany(L, 3);
    if (lua_getmetatable(L, 1) && lua_rawgetp(L, -1, &sandbox_sealed_key) != LUA_TNIL)
        sandbox_raise(L, "rawset cannot change this table; keep what changes in self.state");
    bool is_heard = value_open_proxy(L, 1) || state_order_is_watched(L, 1);
    lua_settop(L, 3);
    /* Their __newindex is always the runtime's own. */
    if (is_heard) lua_settable(L, 1);
    if (!is_heard) lua_rawset(L, 1);
    return 1;
}

static int base_rawlen(lua_State *L) {
    if (!lua_istable(L, 1) || !value_open_proxy(L, 1)) return sandbox_call_stock(L);
    lua_pushinteger(L, state_length(L, lua_gettop(L)));
    return 1;
}

void sandbox_fit_metatables(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"getmetatable", base_getmetatable}, {"rawget", base_rawget}, {"rawset", base_rawset}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    sandbox_wrap(L, "rawlen", base_rawlen);
    sandbox_push_weak(L, "kv");
    lua_pushcclosure(L, base_setmetatable, 1);
    lua_setfield(L, -2, "setmetatable");
}
