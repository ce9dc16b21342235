/* Puts the library together, and holds those base functions that have no file of their own. */
#include "behaviour/sandbox_parts.h"

#include <lualib.h>

#include "behaviour/bytecode.h"
#include "behaviour/freeze.h"

const char sandbox_sealed_key, sandbox_cursor_key;
static const char globals_key, stemma_key;

void sandbox_raise(lua_State *L, const char *format, ...) {
    lua_Debug frame;
    luaL_checkstack(L, 4, NULL);
    if (guard_find_script(L, &frame)) {
        lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
    } else {
        lua_pushliteral(L, "");
    }
    va_list arguments;
    va_start(arguments, format);
    lua_pushvfstring(L, format, arguments);
    va_end(arguments);
    lua_concat(L, 2);
    lua_error(L);
    __builtin_unreachable();
}

void sandbox_refuse_shared(lua_State *L, const char *what) {
    sandbox_raise(L,
                  "this %s was made while a file loaded, so all instances would share it; make it where it "
                  "is used, and keep what changes in self.state",
                  what);
}

void sandbox_check_cursor(lua_State *L, const char *what) {
    if (!lua_toboolean(L, lua_upvalueindex(1))) sandbox_refuse_shared(L, what);
}

void sandbox_wrap(lua_State *L, const char *name, lua_CFunction wrapper) {
    lua_getfield(L, -1, name);
    lua_pushcclosure(L, wrapper, 1);
    lua_setfield(L, -2, name);
}

int sandbox_call_bounded(lua_State *L) {
    int count = lua_gettop(L);
    if (UNLIKELY(count > 16)) {
        size_t bytes = 0;
        for (int i = 1; i <= count; i++)
            if (lua_type(L, i) == LUA_TSTRING) bytes += lua_rawlen(L, i);
        if (bytes > machine_of(L)->values.limits.step_bytes)
            value_raise(L, STEMMA_LIMIT, "the arguments together are larger than a step's memory");
    }
    return sandbox_call_stock(L);
}

void sandbox_remove(lua_State *L, const char *const *names) {
    for (; *names; names++) {
        lua_pushnil(L);
        lua_setfield(L, -2, *names);
    }
}

void sandbox_push_weak(lua_State *L, const char *mode) {
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushstring(L, mode);
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

struct bytes sandbox_to_text(lua_State *L, int index) {
    struct bytes text;
    int type = lua_type(L, index);
    if (type == LUA_TLIGHTUSERDATA) {
        lua_pushliteral(L, "null");
    } else if (type <= LUA_TSTRING) {
        luaL_tolstring(L, index, NULL);
    } else if (luaL_callmeta(L, index, "__tostring")) {
        if (!lua_isstring(L, -1)) sandbox_raise(L, "'__tostring' must return a string");
    } else {
        int name_type = luaL_getmetafield(L, index, "__name");
        if (name_type != LUA_TSTRING && name_type != LUA_TNIL) lua_pop(L, 1);
        if (name_type != LUA_TSTRING) lua_pushstring(L, lua_typename(L, type));
    }
    text.data = lua_tolstring(L, -1, &text.size);
    return text;
}

static int base_tostring(lua_State *L) {
    luaL_checkany(L, 1);
    sandbox_to_text(L, 1);
    return 1;
}

static int base_print(lua_State *L) {
    int count = lua_gettop(L);
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (int i = 1; i <= count; i++) {
        guard_check(L);
        if (i > 1) luaL_addchar(&line, '\t');
        sandbox_to_text(L, i);
        luaL_addvalue(&line);
    }
    self_print(L, (struct bytes){luaL_buffaddr(&line), luaL_bufflen(&line)});
    return 0;
}

static void mark_failure(lua_State *L, int index) {
    const struct values *values = &machine_of(L)->values;
    if (!lua_istable(L, index) || value_mark(L, values, index) != MARK_NONE) return;
    if (lua_getfield(L, index, "code") == LUA_TSTRING) value_set_mark(L, values, index, MARK_ERROR);
    lua_pop(L, 1);
}

static int base_error(lua_State *L) {
    mark_failure(L, 1);
    return sandbox_call_stock(L);
}

static int base_assert(lua_State *L) {
    if (LIKELY(lua_toboolean(L, 1))) return lua_gettop(L);
    mark_failure(L, 2);
    return sandbox_call_stock(L);
}

/* In small pieces, since no hook runs in the compiler, and some texts take it quadratic time. */
static const char *read_piece(lua_State *L, void *context, size_t *size) {
    struct bytes *rest = context;
    guard_check(L);
    *size = rest->size < 1024 ? rest->size : 1024;
    rest->data += *size;
    rest->size -= *size;
    return rest->data - *size;
}

bool sandbox_compile(lua_State *L, struct bytes text, const char *chunk_name, int globals) {
    globals = lua_absindex(L, globals);
    int status = lua_load(L, read_piece, &text, chunk_name, "t");
    guard_check(L);
    if (status != LUA_OK) return false;
    struct bytecode_facts facts;
    bytecode_read(L, &facts, 0);
    if (facts.long_chain_line) {
        lua_Debug function;
        lua_getinfo(L, ">S", &function);
        lua_pushfstring(L, "%s:%d: too many fields are chained", function.short_src, facts.long_chain_line);
        return false;
    }
    lua_pushvalue(L, globals);
    lua_setupvalue(L, -2, 1);
    return true;
}

void sandbox_explain_escape(lua_State *L) {
    if (strcmp(lua_tostring(L, -1), "attempt to load a binary chunk (mode is 't')") != 0) return;
    lua_pop(L, 1);
    lua_pushliteral(L,
                    "it begins with an escape byte (0x1B), as compiled Lua and a terminal's colour codes do; "
                    "give it as plain Lua source");
}

static void gather_pieces(lua_State *L, int reader) {
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (;;) {
        guard_check(L);
        lua_pushvalue(L, reader);
        lua_call(L, 0, 1);
        if (lua_type(L, -1) != LUA_TSTRING || lua_rawlen(L, -1) == 0) break;
        luaL_addvalue(&text);
    }
    lua_pop(L, 1);
    luaL_pushresult(&text);
    lua_replace(L, reader);
}

static int base_load(lua_State *L) { /* load(text, name, mode, globals), where any mode means "t" */
    int globals = lua_isnone(L, 4) ? lua_upvalueindex(1) : 4;
    const char *name = luaL_optstring(L, 2, "=(load)");
    if (lua_isfunction(L, 1)) gather_pieces(L, 1);
    if (sandbox_compile(L, sandbox_check_text(L, 1), name, globals)) return 1;
    lua_pushnil(L);
    lua_insert(L, -2);
    return 2;
}

static void fit_base(lua_State *L) {
    sandbox_remove(L, (const char *[]){"collectgarbage", "dofile", "load", "loadfile", "warn", "_G", NULL});
    luaL_setfuncs(L, (luaL_Reg[]){{"tostring", base_tostring}, {"print", base_print}, {NULL, NULL}}, 0);
    sandbox_wrap(L, "error", base_error);
    sandbox_wrap(L, "assert", base_assert);
    sandbox_fit_next(L);
    sandbox_fit_metatables(L);
}

static void fit_utf8(lua_State *L) { sandbox_wrap(L, "char", sandbox_call_bounded); }

/* Strings index the backing, which saves their methods a lookup. Scripts see a frozen stand-in. */
static void fit_string_metatable(lua_State *L) {
    lua_pushliteral(L, "");
    lua_getmetatable(L, -1);
    lua_createtable(L, 0, 1);
    lua_getfield(L, -2, "__index");
    value_open_proxy(L, -1);
    lua_setfield(L, -4, "__index");
    lua_setfield(L, -2, "__index");
    freeze_all(L, -1);
    lua_setfield(L, -2, "__metatable");
    lua_pop(L, 2);
}

void sandbox_open(lua_State *L) {
    static const struct {
        const char *name;
        lua_CFunction open;
        void (*fit)(lua_State *);
    } libraries[] = {
        {"coroutine", luaopen_coroutine, sandbox_fit_coroutine},
        {"math", luaopen_math, sandbox_fit_math},
        {"os", luaopen_os, sandbox_fit_os},
        {"string", luaopen_string, sandbox_fit_string},
        {"table", luaopen_table, sandbox_fit_table},
        {"utf8", luaopen_utf8, fit_utf8},
    };
    /* Lua looks in its table of loaded modules for a function's name, when an error needs one. */
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    luaL_requiref(L, LUA_GNAME, luaopen_base, false);
    fit_base(L);
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        luaL_requiref(L, libraries[i].name, libraries[i].open, false);
        libraries[i].fit(L);
        freeze_all(L, -1);
        value_open_proxy(L, -1);
        lua_setfield(L, -4, libraries[i].name);
        lua_setfield(L, -2, libraries[i].name);
    }
    lua_rawsetp(L, LUA_REGISTRYINDEX, &globals_key);
    fit_string_metatable(L);
    library_push(L);
    freeze_all(L, -1);
    value_open_proxy(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &stemma_key);
    lua_pop(L, 2);
}

static void push_copy(lua_State *L, const void *key) {
    lua_newtable(L);
    lua_rawgetp(L, LUA_REGISTRYINDEX, key);
    freeze_copy_fields(L, -1, -2);
    lua_pop(L, 1);
}

void sandbox_push_globals(lua_State *L) {
    push_copy(L, &globals_key);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, LUA_GNAME);
    lua_pushvalue(L, -1);
    lua_pushcclosure(L, base_load, 1);
    lua_setfield(L, -2, "load");
}

void sandbox_push_stemma(lua_State *L) { push_copy(L, &stemma_key); }
