#include "behaviour/freeze.h"

#include "behaviour/bytecode.h"
#include "behaviour/sandbox_parts.h"

#define ADVICE                                                                                               \
    "is read-only once the file has loaded, since all instances share it; keep what changes in self.state"

static const char frozen_key; /* In a proxy's metatable. */

bool freeze_is_frozen(lua_State *L, int index) {
    if (!lua_getmetatable(L, index)) return false;
    bool is_frozen = lua_rawgetp(L, -1, &frozen_key) != LUA_TNIL;
    lua_pop(L, 2);
    return is_frozen;
}

void freeze_refuse(lua_State *L, const char *what) {
    sandbox_raise(L, "cannot set %s: a table that a global or a top-level local holds " ADVICE, what);
}

void freeze_copy_fields(lua_State *L, int from, int to) {
    from = lua_absindex(L, from);
    to = lua_absindex(L, to);
    for (lua_pushnil(L); lua_next(L, from);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, to);
    }
}

static int frozen_newindex(lua_State *L) {
    if (!lua_isstring(L, 2)) freeze_refuse(L, "a field");
    /* A common constructor says `self.__index = self` each time, which changes nothing after the first. */
    value_open_proxy(L, 1);
    lua_pushvalue(L, 2);
    lua_rawget(L, -2);
    const char *key = lua_tostring(L, 2);
    if (!strcmp(key, "__index") && lua_rawequal(L, -1, 3)) return 0;
    freeze_refuse(L, lua_pushfstring(L, "field '%s'", key));
}

static int frozen_len(lua_State *L) {
    value_open_proxy(L, 1);
    lua_pushinteger(L, state_length(L, lua_gettop(L)));
    return 1;
}

static int return_one(lua_State *L, int status, lua_KContext context) {
    (void)L, (void)status, (void)context;
    return 1;
}

/* For a table whose __index is a function. Left to Lua, that function would be handed the backing. */
static int frozen_index(lua_State *L) { /* Upvalues: the backing, and the function. */
    lua_pushvalue(L, 2);
    if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TNIL) return 1;
    lua_copy(L, lua_upvalueindex(2), 3);
    lua_insert(L, 1);
    lua_callk(L, 2, 1, 0, return_one);
    return 1;
}

/* Pushes the proxy's metatable, which has the table's metamethods too. */
static void push_metatable(lua_State *L, int backing) {
    lua_createtable(L, 0, 4);
    int metatable = lua_gettop(L);
    if (lua_getmetatable(L, backing)) {
        freeze_copy_fields(L, -1, metatable);
        lua_pop(L, 1);
    }
    lua_pushvalue(L, backing);
    if (lua_getfield(L, metatable, "__index") == LUA_TFUNCTION) {
        lua_pushcclosure(L, frozen_index, 2);
    } else {
        lua_pop(L, 1);
    }
    lua_setfield(L, metatable, "__index");
    lua_pushcfunction(L, frozen_newindex);
    lua_setfield(L, metatable, "__newindex");
    if (lua_getfield(L, metatable, "__len") == LUA_TNIL) {
        lua_pushcfunction(L, frozen_len);
        lua_setfield(L, metatable, "__len");
    }
    lua_pushboolean(L, true);
    lua_rawsetp(L, metatable, &frozen_key);
    lua_settop(L, metatable);
}

static void hollow(lua_State *L, int table) {
    lua_newtable(L);
    int backing = lua_gettop(L);
    freeze_copy_fields(L, table, backing);
    for (lua_pushnil(L); lua_next(L, backing);) {
        lua_copy(L, -2, -1);
        lua_pushnil(L);
        lua_rawset(L, table);
    }
    if (lua_getmetatable(L, table)) lua_setmetatable(L, backing);
    push_metatable(L, backing);
    lua_setmetatable(L, table);
    lua_rawsetp(L, table, &value_proxy_key);
}

/* The fields are places on the stack. */
struct walk {
    int seen, queue;
    int complaint; /* The first write that was seen, by file and line, whatever the order of the walk. */
    lua_Integer queued;
    int complaint_line;
    char complaint_file[LUA_IDSIZE];
};

static void reach(lua_State *L, struct walk *walk, int index) {
    int type = lua_type(L, index);
    index = lua_absindex(L, index);
    if (type == LUA_TTHREAD) guard_spoil(lua_tothread(L, index));
    if (type != LUA_TTABLE && type != LUA_TFUNCTION) return;
    lua_pushvalue(L, index);
    if (lua_rawget(L, walk->seen) == LUA_TNIL) {
        lua_pushvalue(L, index);
        lua_pushboolean(L, true);
        lua_rawset(L, walk->seen);
        lua_pushvalue(L, index);
        lua_rawseti(L, walk->queue, ++walk->queued);
    }
    lua_pop(L, 1);
}

static void freeze_table(lua_State *L, struct walk *walk, int table) {
    if (value_open_proxy(L, table)) return;
    if (lua_getmetatable(L, table) && sandbox_settle_metatable(L, -1)) reach(L, walk, -1);
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        reach(L, walk, -2);
        reach(L, walk, -1);
    }
    hollow(L, table);
}

static void complain(lua_State *L, struct walk *walk, int function, const struct bytecode_facts *facts) {
    lua_Debug info;
    lua_pushvalue(L, function);
    lua_getinfo(L, ">S", &info);
    int order = strcmp(info.short_src, walk->complaint_file), line = facts->write_line;
    if (walk->complaint_line && (order > 0 || (order == 0 && line >= walk->complaint_line))) return;
    memcpy(walk->complaint_file, info.short_src, strlen(info.short_src) + 1);
    walk->complaint_line = line;
    const char *name = lua_getupvalue(L, function, facts->written_upvalue), *field = facts->written_field;
    const char *what = !field[0]               ? lua_pushfstring(L, "the local '%s': it", name)
                       : !strcmp(name, "_ENV") ? lua_pushfstring(L, "the global '%s': it", field)
                                               : lua_pushfstring(L, "'%s.%s': that table", name, field);
    lua_pushfstring(L, "%s:%d: a function cannot set %s " ADVICE, info.short_src, line, what);
    lua_replace(L, walk->complaint);
}

/* Every upvalue that exists by now is shared, be it a top-level local or the count of a counter. */
static void freeze_function(lua_State *L, struct walk *walk, int function) {
    if (lua_iscfunction(L, function)) {
        if (!lua_getupvalue(L, function, 1) || lua_touserdata(L, -1) != &sandbox_cursor_key) return;
        lua_pushnil(L);
        lua_setupvalue(L, function, 1);
        return;
    }
    struct bytecode_facts facts;
    bytecode_read(L, &facts, 0);
    if (facts.write_line) complain(L, walk, function, &facts);
    for (int i = 1; lua_getupvalue(L, function, i); i++) {
        reach(L, walk, -1);
        lua_pop(L, 1);
    }
}

void freeze_all(lua_State *L, int index) {
    int top = lua_gettop(L);
    struct walk walk = {.seen = top + 1, .queue = top + 2, .complaint = top + 3};
    index = lua_absindex(L, index);
    luaL_checkstack(L, 24, NULL);
    lua_newtable(L);
    lua_newtable(L);
    lua_pushnil(L);
    reach(L, &walk, index);
    for (lua_Integer done = 0; done < walk.queued; lua_settop(L, walk.complaint)) {
        guard_check(L);
        bool is_table = lua_rawgeti(L, walk.queue, ++done) == LUA_TTABLE;
        (is_table ? freeze_table : freeze_function)(L, &walk, lua_gettop(L));
    }
    if (walk.complaint_line) lua_error(L);
    lua_settop(L, top);
}
