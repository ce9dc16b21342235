#include "cli/serve_file.h"

#include <lauxlib.h>
#include <lualib.h>

#include "behaviour/sandbox.h"
#include "behaviour/value.h"

enum { MOST_BYTES = 16 << 20, MOST_INSTRUCTIONS = 1000000 };

struct evaluation {
    const char *name;
    struct buffer *out;
    struct values values;
    size_t bytes; /* All that was ever allocated, which so bounds the time too. */
};

static void *allocate(void *context, void *block, size_t old_size, size_t size) {
    struct evaluation *evaluation = context;
    if (size == 0) {
        free(block);
        return NULL;
    }
    if (block && size <= old_size) return block;
    if (size > MOST_BYTES - evaluation->bytes) return NULL;
    evaluation->bytes += size;
    return realloc(block, size);
}

static void give_up(lua_State *L, lua_Debug *unused) {
    (void)unused;
    luaL_where(L, 0);
    lua_pushliteral(L, "it runs for too long");
    lua_concat(L, 2);
    lua_error(L);
}

/* Behind a metatable, so that the environment holds only what the file sets. */
static void push_environment(lua_State *L) {
    lua_newtable(L);
    lua_newtable(L);
    lua_newtable(L);
    luaL_requiref(L, LUA_GNAME, luaopen_base, 0);
    lua_getfield(L, -1, "tonumber");
    lua_setfield(L, -3, "tonumber");
    lua_newtable(L);
    luaL_requiref(L, LUA_OSLIBNAME, luaopen_os, 0);
    lua_getfield(L, -1, "getenv");
    lua_setfield(L, -3, "getenv");
    lua_pop(L, 1);
    lua_setfield(L, -3, "os");
    lua_pop(L, 1);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

/* Lua quotes the text at which it stumbled, which may be a secret. */
static int raise_syntax(lua_State *L) {
    sandbox_explain_escape(L);
    const char *message = lua_tostring(L, -1), *quote = strstr(message, " near '");
    if (quote) lua_pushlstring(L, message, (size_t)(quote - message));
    return lua_error(L);
}

static int evaluate(lua_State *L) {
    struct evaluation *evaluation = lua_touserdata(L, 1);
    values_open(L, &evaluation->values, &LIMITS_DEFAULT);
    push_environment(L);
    int environment = lua_gettop(L);
    if (luaL_loadfilex(L, evaluation->name, "t") != LUA_OK) return raise_syntax(L);
    lua_pushvalue(L, environment);
    lua_setupvalue(L, -2, 1);
    lua_sethook(L, give_up, LUA_MASKCOUNT, MOST_INSTRUCTIONS);
    lua_call(L, 0, 1);
    lua_pushnil(L);
    lua_setmetatable(L, environment);
    value_pack(L, &evaluation->values, lua_isnil(L, -1) ? environment : lua_gettop(L), "config",
               evaluation->out, NULL);
    return 0;
}

int serve_file_evaluate(const char *name, struct buffer *out, struct error *error) {
    struct evaluation evaluation = {.name = name, .out = out};
    lua_State *L = memory_checked(lua_newstate(allocate, &evaluation));
    lua_pushcfunction(L, evaluate);
    lua_pushlightuserdata(L, &evaluation);
    int status = lua_pcall(L, 1, 0, 0), rc = 0;
    evaluation.bytes = 0;
    if (status != LUA_OK) {
        if (lua_istable(L, -1)) lua_getfield(L, -1, "message");
        rc = error_set(error, STEMMA_BAD_VALUE, "%s", lua_tostring(L, -1));
        if (!strstr(error->message, name)) error_prefix(error, "%s", name);
    }
    lua_close(L);
    return rc;
}
