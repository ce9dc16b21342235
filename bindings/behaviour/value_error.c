/* Errors as tables. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "behaviour/value_parts.h"

enum { WHERE_LEVELS = 50 }; /* Finding a frame takes time in its distance. */

void value_push_where(lua_State *L) {
    lua_Debug frame;
    for (int level = 0; level < WHERE_LEVELS && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline <= 0) continue;
        /* short_src cuts a long file name. */
        lua_pushfstring(L, "%s:%d: ", frame.source[0] == '@' ? frame.source + 1 : frame.short_src,
                        frame.currentline);
        return;
    }
    lua_pushliteral(L, "");
}

void value_raise_error(lua_State *L, const struct error *error) {
    value_need_stack(L, 4);
    lua_createtable(L, 0, 2);
    lua_pushstring(L, error_name(error->code));
    lua_setfield(L, -2, "code");
    value_push_where(L);
    lua_pushstring(L, error->message);
    lua_concat(L, 2);
    lua_setfield(L, -2, "message");
    bool is_bug = error->code == STEMMA_BAD_VALUE || error->code == STEMMA_LIMIT;
    value_set_mark(L, values_of(L), -1, is_bug ? MARK_BUG : MARK_ERROR);
    lua_error(L);
    __builtin_unreachable();
}

void value_raise(lua_State *L, enum error_code code, const char *format, ...) {
    struct error error;
    char message[sizeof error.message + 8]; /* Longer, so that error_set does the cutting. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(&error, code, "%s", message);
    value_raise_error(L, &error);
}

/* Adds a field of the error, if it is text or a number. */
static void add_field(lua_State *L, const char *before, const char *name, const char *behind) {
    lua_pushstring(L, lua_rawlen(L, -1) ? before : "");
    lua_getfield(L, 1, name);
    lua_pushstring(L, behind);
    if (lua_isstring(L, -2)) {
        lua_concat(L, 4);
    } else {
        lua_pop(L, 3);
    }
}

int value_error_tostring(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_pushliteral(L, "");
    add_field(L, "", "code", "");
    add_field(L, ": ", "message", "");
    if (lua_rawlen(L, -1) == 0) lua_pushliteral(L, "error");
    add_field(L, " (from ", "source", ")");
    return 1;
}

struct quote value_describe(lua_State *L, int index) {
    struct quote quote;
    int type = lua_type(L, index), top = lua_gettop(L);
    const char *article = "a ", *name = lua_typename(L, type);
    value_need_stack(L, 2);
    if (type == LUA_TNONE || type == LUA_TNIL) {
        article = "", name = "nil";
    } else if (type == LUA_TNUMBER && isnan(lua_tonumber(L, index))) {
        article = "", name = "NaN";
    } else if (type == LUA_TLIGHTUSERDATA && !lua_touserdata(L, index)) {
        article = "", name = "stemma.null";
    } else if (type == LUA_TTHREAD) {
        name = "coroutine";
    } else if (luaL_getmetafield(L, index, "__name") == LUA_TSTRING) {
        name = lua_tostring(L, -1);
    }
    snprintf(quote.text, sizeof quote.text, "%s%s", article, name);
    lua_settop(L, top);
    return quote;
}
