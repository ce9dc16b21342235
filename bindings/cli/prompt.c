#include "cli/prompt.h"

#include <glib.h>
#include <lualib.h>

#include "base/text.h"
#include "base/embedded.h"
#include "behaviour/value_parts.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/present.h"
#include "host/native.h"

enum { INSTRUCTIONS_BETWEEN_CHECKS = 10000 };

#define MODULES "bindings/host/lua/"

static struct prompt *prompt_of(lua_State *L) { return *(struct prompt **)lua_getextraspace(L); }

static void stop_if_interrupted(lua_State *L, lua_Debug *frame) {
    (void)frame;
    if (interrupt_is_pending()) value_raise(L, STEMMA_CANCELLED, "interrupted");
}

/* Into the table on top: "stemma/testing.lua" as "stemma.testing". */
static void preload(lua_State *L, const struct embedded_file *file) {
    char *name = g_strdelimit(g_strdup(file->name + strlen(MODULES)), "/", '.');
    name[strlen(name) - strlen(g_str_has_suffix(name, ".init.lua") ? ".init.lua" : ".lua")] = '\0';
    luaL_loadbuffer(L, file->data, file->size, lua_pushfstring(L, "=%s", name));
    lua_setfield(L, -3, name);
    lua_pop(L, 1);
    g_free(name);
}

void prompt_open(struct prompt *prompt) {
    lua_State *L = memory_checked(luaL_newstate());
    *prompt = (struct prompt){.L = L};
    *(struct prompt **)lua_getextraspace(L) = prompt;
    luaL_openlibs(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    for (const struct embedded_file *file = embedded_files; file->name; file++)
        if (g_str_has_prefix(file->name, MODULES)) preload(L, file);
    luaL_requiref(L, "stemma.native", luaopen_stemma_native, false);
    lua_getfield(L, -1, "library");
    lua_setglobal(L, "stemma");
    lua_register(L, "help", prompt_help);
    lua_pushboolean(L, false);
    prompt->answer = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_settop(L, 0);
    lua_sethook(L, stop_if_interrupted, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
}

static int call_method(lua_State *L) { /* Its upvalues are the name, the method and the handle. */
    struct prompt *prompt = prompt_of(L);
    const struct operation *operation = operation_find(value_string(L, lua_upvalueindex(1)));
    if (operation && operation->parameters[0].type == ARG_FILES && prompt->program && lua_gettop(L) == 0)
        lua_pushstring(L, prompt->program);
    prompt->performed = NULL;
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushvalue(L, lua_upvalueindex(3));
    lua_rotate(L, 1, 2);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    if (!operation) return lua_gettop(L);
    prompt->performed = operation;
    if (lua_isnil(L, 1)) return 1;
    lua_pushvalue(L, 1);
    lua_rawseti(L, LUA_REGISTRYINDEX, prompt->answer);
    return 1;
}

void prompt_adopt(struct prompt *prompt) {
    lua_State *L = prompt->L;
    int handle = lua_gettop(L);
    prompt->handle = lua_touserdata(L, handle);
    luaL_getmetafield(L, handle, "__index");
    for (lua_pushnil(L); lua_next(L, handle + 1); lua_settop(L, handle + 2)) {
        const char *name = lua_tostring(L, -2);
        if (strcmp(name, "close") == 0) continue;
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_pushvalue(L, handle);
        lua_pushcclosure(L, call_method, 3);
        lua_setglobal(L, name);
    }
    lua_settop(L, handle);
    luaL_ref(L, LUA_REGISTRYINDEX);
}

void prompt_close(struct prompt *prompt) {
    lua_close(prompt->L);
    buffer_free(&prompt->shown);
}

static struct bytes show(struct prompt *prompt, int index) {
    buffer_recycle(&prompt->shown);
    value_show(prompt->L, values_of(prompt->L), index, &prompt->shown);
    return buffer_bytes(&prompt->shown);
}

/* The operation that this is the answer of, or NULL. */
static const struct operation *origin_of(struct prompt *prompt, int index) {
    lua_State *L = prompt->L;
    lua_rawgeti(L, LUA_REGISTRYINDEX, prompt->answer);
    bool is_answer = lua_isnil(L, index) || lua_rawequal(L, index, -1);
    lua_pop(L, 1);
    return is_answer ? prompt->performed : NULL;
}

static void print_as_text(lua_State *L, int index) {
    struct buffer text = {0};
    luaL_tolstring(L, index, NULL);
    text_safe(&text, value_string(L, -1));
    buffer_add(&text, BYTES("\n"));
    output_answer(&text);
    lua_pop(L, 1);
}

/* False if following it ended in an error. */
static bool print_value(struct prompt *prompt, int index) {
    lua_State *L = prompt->L;
    const struct operation *origin = origin_of(prompt, index);
    struct buffer *arguments = &prompt->handle->arguments;
    if (origin && origin->follows && prompt->follows)
        return present_following(
                   &(struct presentation){prompt->handle->endpoint, origin, arguments, false}) == 0;
    lua_CFunction function = lua_tocfunction(L, index);
    if (function == prompt_help || function == call_method) {
        lua_pushcfunction(L, prompt_help);
        if (function == call_method) lua_pushvalue(L, index);
        lua_call(L, function == call_method, 0);
    } else if (origin && origin->render) {
        output_rendered(origin->render, show(prompt, index));
    } else if (origin && lua_isnil(L, index) && !present_is_value(origin, buffer_bytes(arguments))) {
        output_rendered(render_plain, NO_BYTES);
    } else if (lua_istable(L, index) || value_is_scalar(L, index, lua_type(L, index))) {
        output_rendered(render_value, show(prompt, index));
    } else {
        print_as_text(L, index);
    }
    return true;
}

static int run_and_print(lua_State *L) { /* Takes the chunk; returns whether all went well. */
    struct prompt *prompt = prompt_of(L);
    prompt->performed = NULL;
    lua_call(L, 0, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, "printing");
    bool ok = true;
    for (int i = 1, count = lua_gettop(L); i <= count; i++) ok &= print_value(prompt, i);
    lua_pushboolean(L, ok);
    return 1;
}

static int print_error(lua_State *L) { /* Takes the error. */
    struct buffer text = {0};
    if (lua_istable(L, 1) && lua_getfield(L, 1, "code") != LUA_TNIL) {
        render_packed(&text, render_error, show(prompt_of(L), 1));
    } else if (lua_istable(L, 1)) {
        render_packed(&text, render_value, show(prompt_of(L), 1));
    } else {
        luaL_tolstring(L, 1, NULL);
        text_safe(&text, value_string(L, -1));
        buffer_add(&text, BYTES("\n"));
    }
    fflush(stdout);
    output_aside(&text);
    return 0;
}

/* Pushes the chunk, or else the message, and notes whether more text might mend it. */
static bool load(lua_State *L, const char *before, struct bytes text, bool *unfinished) {
    lua_settop(L, 0);
    lua_pushstring(L, before);
    lua_pushlstring(L, text.data, text.size);
    lua_concat(L, 2);
    struct bytes source = value_string(L, 1);
    bool loaded = luaL_loadbufferx(L, source.data, source.size, "=input", "t") == LUA_OK;
    lua_remove(L, 1);
    *unfinished |= !loaded && g_str_has_suffix(lua_tostring(L, 1), "<eof>");
    return loaded;
}

static bool load_any(lua_State *L, struct bytes text, bool *unfinished) {
    bool ignored = false;
    /* Each input is a chunk of its own, so a local would be gone by the next. */
    const struct bytes local = BYTES("local ");
    if (text.size > local.size && memcmp(text.data, local.data, local.size) == 0 &&
        load(L, "", (struct bytes){text.data + local.size, text.size - local.size}, &ignored))
        return true;
    return load(L, "return ", text, unfinished) || load(L, "", text, unfinished);
}

static bool asks_to_leave(struct bytes text) {
    char *line = bytes_copy(text);
    bool asks = g_strv_contains((const char *[]){"exit", "exit()", "quit", "quit()", NULL}, g_strstrip(line));
    free(line);
    return asks;
}

enum prompt_outcome prompt_evaluate(struct prompt *prompt, struct bytes text, bool final) {
    if (asks_to_leave(text)) return PROMPT_LEAVE;
    lua_State *L = prompt->L;
    bool unfinished = false, loaded = load_any(L, text, &unfinished);
    if (!loaded && unfinished && !final) return PROMPT_UNFINISHED;
    if (loaded) {
        lua_pushcfunction(L, run_and_print);
        lua_insert(L, 1);
        if (lua_pcall(L, 1, 1, 0) == LUA_OK) return lua_toboolean(L, 1) ? PROMPT_DONE : PROMPT_FAILED;
    }
    lua_pushcfunction(L, print_error);
    lua_insert(L, 1);
    if (lua_pcall(L, 1, 0, 0) != LUA_OK) fputs("an error that cannot be shown\n", stderr);
    return PROMPT_FAILED;
}
