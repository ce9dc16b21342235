/* stemma.path, stemma.list and stemma.null. */
#include "behaviour/library.h"

#include "base/path.h"

void library_raise_type(lua_State *L, int index, const char *what, const char *expected) {
    value_raise(L, STEMMA_BAD_VALUE, "%s must be %s, not %s", what, expected, value_describe(L, index).text);
}

struct bytes library_check_text(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TSTRING) library_raise_type(L, index, what, "a string");
    return value_string(L, index);
}

static int library_path(lua_State *L) { /* stemma.path(process, id) */
    struct bytes process = library_check_text(L, 1, "the process of stemma.path");
    struct error error;
    if (path_check_name(process, &error)) value_raise_error(L, &error);
    if (lua_gettop(L) == 1) return 1;
    if (!lua_isstring(L, 2)) library_raise_type(L, 2, "the id of stemma.path", "a string or a number");
    struct bytes id = value_string(L, 2);
    struct buffer *segment = value_scratch(values_of(L), 0);
    buffer_add(segment, process);
    buffer_add(segment, BYTES(":"));
    if (id.size < LIMITS_PATH_BYTES) path_escape(id, segment);
    if (id.size >= LIMITS_PATH_BYTES || segment->size >= LIMITS_PATH_BYTES)
        value_raise(L, STEMMA_LIMIT, "the id is too long for a path, which has at most %d bytes",
                    LIMITS_PATH_BYTES);
    return library_return_text(L, segment);
}

static int library_list(lua_State *L) { /* stemma.list(...) */
    int count = lua_gettop(L);
    lua_createtable(L, count, 0);
    value_set_mark(L, values_of(L), -1, MARK_LIST);
    for (int i = 1; i <= count; i++) {
        if (lua_isnil(L, i)) {
            lua_pushlightuserdata(L, NULL); /* With a hole it would be no list. */
        } else {
            lua_pushvalue(L, i);
        }
        lua_rawseti(L, -2, i);
    }
    return 1;
}

void library_push(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"path", library_path}, {"list", library_list}, {"secret", library_secret}, {NULL, NULL}};
    value_need_stack(L, 4);
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    lua_pushlightuserdata(L, NULL);
    lua_setfield(L, -2, "null");
    library_push_json(L);
    lua_setfield(L, -2, "json");
    library_push_time(L);
    lua_setfield(L, -2, "time");
}
