/* What each Lua state keeps for its values: the marks, the limits and the scratch buffers. */
#include "behaviour/value_parts.h"

const char value_proxy_key = 0;
static char values_key, scratch_key;

static int scratch_free(lua_State *L) {
    struct buffer *scratch = lua_touserdata(L, 1);
    for (unsigned i = 0; i < VALUE_SCRATCH_COUNT; i++) buffer_free(&scratch[i]);
    return 0;
}

static struct buffer *scratch_open(lua_State *L) {
    struct buffer *scratch = lua_newuserdatauv(L, VALUE_SCRATCH_COUNT * sizeof *scratch, 0);
    memset(scratch, 0, VALUE_SCRATCH_COUNT * sizeof *scratch);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, scratch_free);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &scratch_key);
    return scratch;
}

void values_open(lua_State *L, struct values *values, const struct limits *limits) {
    value_need_stack(L, 4);
    *values = (struct values){.limits = *limits, .scratch = scratch_open(L)};
    values->marks[MARK_NONE].reference = LUA_NOREF;
    for (enum mark mark = MARK_LIST; mark < MARK_OTHER; mark++) {
        lua_newtable(L);
        if (mark == MARK_ERROR || mark == MARK_BUG) {
            lua_pushcfunction(L, value_error_tostring);
            lua_setfield(L, -2, "__tostring");
        }
        values->marks[mark].pointer = lua_topointer(L, -1);
        values->marks[mark].reference = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    lua_pushlightuserdata(L, values);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &values_key);
}

struct values *values_of(lua_State *L) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &values_key);
    struct values *values = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return values;
}

enum mark value_mark(lua_State *L, const struct values *values, int index) {
    if (!lua_getmetatable(L, index)) return MARK_NONE;
    const void *metatable = lua_topointer(L, -1);
    lua_pop(L, 1);
    enum mark mark = MARK_LIST;
    while (mark < MARK_OTHER && values->marks[mark].pointer != metatable) mark++;
    return mark == MARK_OTHER && metatable == values->marks[MARK_NONE].pointer ? MARK_NONE : mark;
}

void value_set_mark(lua_State *L, const struct values *values, int index, enum mark mark) {
    if (mark == MARK_NONE) lua_pushnil(L);
    if (mark != MARK_NONE) lua_rawgeti(L, LUA_REGISTRYINDEX, values->marks[mark].reference);
    lua_setmetatable(L, index < 0 && index > LUA_REGISTRYINDEX ? index - 1 : index);
}
