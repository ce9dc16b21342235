/* Finds, reads and runs the files of a load. */
#include "behaviour/loader_parts.h"

#include "behaviour/bytecode.h"

static void append(lua_State *L, int list) { lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1); }

static bool starts_with_place(const char *message) {
    const char *line = strstr(message, ".lua:");
    if (!line) return false;
    size_t digits = strspn(line += strlen(".lua:"), "0123456789");
    return digits && line[digits] == ':';
}

/* The message handler of a file's top level. */
static int describe(lua_State *L) {
    if (lua_istable(L, 1) && lua_getfield(L, 1, "message") != LUA_TSTRING) lua_getfield(L, 1, "code");
    const char *message = sandbox_to_text(L, lua_isstring(L, -1) ? lua_gettop(L) : 1).data;
    lua_Debug frame;
    if (!starts_with_place(message) && guard_find_script(L, &frame))
        lua_pushfstring(L, "%s:%d: %s", frame.short_src, frame.currentline, message);
    return 1;
}

/* Skips a byte order mark, and a "#!" line but for its end, which keeps the lines' numbers. */
static struct bytes skip_preamble(struct bytes text) {
    size_t start = strncmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (text.data[start] == '#') start += strcspn(text.data + start, "\r\n");
    return (struct bytes){text.data + start, text.size - start};
}

static void push_chunk(lua_State *L, int load, const char *file) {
    int chunk = lua_gettop(L) + 1;
    struct bytes text;
    lua_getfield(L, load_push(L, load, LOAD_TEXTS), file);
    text.data = lua_tolstring(L, -1, &text.size);
    if (!strncmp(text.data, "\xff\xfe", 2) || !strncmp(text.data, "\xfe\xff", 2))
        sandbox_raise(L, "%s is saved as UTF-16; save it as UTF-8", file);
    const char *chunk_name = lua_pushfstring(L, "@%s", file);
    int later = load_push(L, load, LOAD_LATER), globals = load_push(L, load, LOAD_GLOBALS);
    lua_newtable(L);
    int modules = lua_gettop(L);
    lua_pushstring(L, file);
    append(L, modules);
    lua_newtable(L);
    if (!sandbox_compile(L, skip_preamble(text), chunk_name, globals)) {
        sandbox_explain_escape(L);
        if (!starts_with_place(lua_tostring(L, -1))) lua_pushfstring(L, "%s: %s", file, lua_tostring(L, -1));
        lua_error(L);
    }
    struct bytecode_facts facts;
    bytecode_read(L, &facts, modules);
    lua_replace(L, chunk);
    int uses = load_push(L, load, LOAD_USES);
    lua_pushvalue(L, modules + 1);
    lua_setfield(L, uses, file);
    lua_settop(L, modules);
    append(L, later);
    lua_settop(L, chunk);
}

lua_Integer loader_find_running(lua_State *L, int load, const char *file) {
    int stack = load_push(L, load, LOAD_STACK);
    lua_Integer position = (lua_Integer)lua_rawlen(L, stack);
    for (; position; position--, lua_pop(L, 1)) {
        lua_rawgeti(L, stack, position);
        if (!strcmp(lua_tostring(L, -1), file)) break;
    }
    lua_settop(L, stack - 1);
    return position;
}

static void check_not_running(lua_State *L, int load, int stack, const char *file) {
    lua_Integer position = loader_find_running(L, load, file);
    if (!position) return;
    lua_pushliteral(L, "");
    for (; lua_rawgeti(L, stack, position) != LUA_TNIL; position++) {
        lua_pushliteral(L, " requires ");
        lua_concat(L, 3);
    }
    sandbox_raise(L,
                  "circular require: %s%s; move what they share to a file of its own, or require it inside a "
                  "function",
                  lua_tostring(L, -2), file);
}

/* Pushes what the file returns, and maybe more below it. Its text has been read. */
static void push_module(lua_State *L, int load, const char *file, const char *module) {
    luaL_checkstack(L, 24, NULL);
    int modules = load_push(L, load, LOAD_MODULES), stack = load_push(L, load, LOAD_STACK);
    if (lua_getfield(L, modules, file) != LUA_TNIL) return;
    check_not_running(L, load, stack, file);
    lua_pushcfunction(L, describe);
    push_chunk(L, load, file);
    lua_pushstring(L, module);
    lua_pushstring(L, file);
    lua_pushvalue(L, -1);
    append(L, stack);
    int status = lua_pcall(L, 2, 1, -4);
    guard_check(L);
    lua_pushnil(L);
    lua_rawseti(L, stack, (lua_Integer)lua_rawlen(L, stack));
    if (status != LUA_OK) lua_error(L);
    if (lua_isnil(L, -1)) lua_pushboolean(L, true);
    lua_pushvalue(L, -1);
    lua_setfield(L, modules, file);
}

/* Whether the file is there. Once the load is over, only those are that it has run. */
static bool read_file(lua_State *L, int load, const char *file) {
    struct load *loading = lua_touserdata(L, load);
    int known = load_push(L, load, loading->files ? LOAD_TEXTS : LOAD_MODULES);
    bool is_there = lua_getfield(L, known, file) != LUA_TNIL;
    if (!is_there && loading->files) {
        struct error error;
        buffer_recycle(loading->text);
        int rc = loading->files->read(loading->files->context, file, loading->text, &error);
        if (rc && rc != STEMMA_NOT_FOUND) sandbox_raise(L, "%s", error.message);
        is_there = rc == 0;
        if (is_there) {
            lua_pushlstring(L, buffer_bytes(loading->text).data, loading->text->size);
            lua_setfield(L, known, file);
        }
    }
    lua_settop(L, known - 1);
    return is_there;
}

/* Pushes "lib/money" for "lib.money", "lib/money" or "./lib/money". NULL if it could lead upwards. */
static const char *push_stem(lua_State *L, struct bytes module) {
    if (strlen(module.data) != module.size || strchr(module.data, '\\')) return NULL;
    const char *stem = luaL_gsub(L, module.data + (strncmp(module.data, "./", 2) == 0 ? 2 : 0), ".", "/");
    return !stem[0] || stem[0] == '/' || stem[strlen(stem) - 1] == '/' || strstr(stem, "//") ? NULL : stem;
}

/* Pushes the name of the file that `from` means by the stem, and maybe more below it. NULL if there is none.
 */
static const char *push_file(lua_State *L, int load, const char *from, const char *stem) {
    const char *slash = strrchr(from, '/');
    const char *folders[] = {lua_pushlstring(L, from, slash ? (size_t)(slash + 1 - from) : 0), ""};
    for (int i = slash ? 0 : 2; i < 4; i++) {
        const char *file = lua_pushfstring(L, "%s%s%s", folders[i / 2], stem, i % 2 ? "/init.lua" : ".lua");
        if (read_file(L, load, file)) return file;
        lua_pop(L, 1);
    }
    return NULL;
}

/* Code from `load` may claim any name, so it is taken to be at the root. */
static const char *find_caller(lua_State *L) {
    lua_Debug frame;
    if (!guard_find_script(L, &frame) || frame.source[0] != '@') return "";
    bool is_file = lua_getfield(L, load_push(L, LOAD, LOAD_TEXTS), frame.source + 1) != LUA_TNIL;
    return is_file ? frame.source + 1 : "";
}

int loader_require(lua_State *L) {
    const struct load *loading = lua_touserdata(L, LOAD);
    struct bytes module;
    module.data = luaL_checklstring(L, 1, &module.size);
    if (bytes_equal(module, BYTES("stemma"))) {
        lua_getfield(L, load_push(L, LOAD, LOAD_MODULES), "stemma");
        return 1;
    }
    const char *stem = push_stem(L, module);
    if (!stem)
        sandbox_raise(L, "cannot require '%s': name a file beside or below this one, as in \"lib.money\"",
                      module.data);
    const char *file = push_file(L, LOAD, find_caller(L), stem);
    if (!file)
        sandbox_raise(
            L, "module '%s' not found: there is no %s.lua or %s/init.lua beside this file or at the root%s",
            module.data, stem, stem,
            loading->files
                ? ""
                : " (a file is deployed only if it is required by a literal name, or at a top level)");
    push_module(L, LOAD, file, module.data);
    return 1;
}

/* A module that is not there is left to fail where it is required, which may be never, or under pcall. */
static void run_later(lua_State *L, int load, int modules) {
    lua_rawgeti(L, modules, 1);
    int from = lua_gettop(L);
    for (lua_Integer i = 2; lua_rawgeti(L, modules, i) != LUA_TNIL; i++, lua_settop(L, from)) {
        struct bytes module;
        module.data = lua_tolstring(L, -1, &module.size);
        const char *stem = bytes_equal(module, BYTES("stemma")) ? NULL : push_stem(L, module);
        const char *file = stem ? push_file(L, load, lua_tostring(L, from), stem) : NULL;
        if (file) push_module(L, load, file, module.data);
    }
}

void loader_run_entry(lua_State *L, int load, const char *file) {
    int later = load_push(L, load, LOAD_LATER);
    if (!read_file(L, load, file)) sandbox_raise(L, "%s: there is no such file", file);
    /* A file gets the same `...` as when it is required. */
    const char *extension = strrchr(file, '.');
    lua_pushlstring(L, file, extension ? (size_t)(extension - file) : strlen(file));
    push_module(L, load, file, luaL_gsub(L, lua_tostring(L, -1), "/", "."));
    lua_settop(L, later);
    for (lua_Integer i = 1; lua_rawgeti(L, later, i) != LUA_TNIL; i++, lua_settop(L, later))
        run_later(L, load, later + 1);
    lua_settop(L, later - 1);
}
