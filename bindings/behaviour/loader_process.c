/* stemma.process, and the tables that it gives. They are proxies, so each definition is checked on the line
 * that makes it. */
#include "broker/broker.h"
#include "behaviour/loader_parts.h"

#include "base/calendar.h"
#include "base/path.h"
#include "behaviour/freeze.h"

#define DEFAULT_KEEP_MS (7 * 86400000LL)

struct word {
    const char *name;
    uint32_t trait;
    const char *without, *with; /* An option's values; booleans are spelt out. */
};

static const struct word options[] = {
    {"on_demand", TRAIT_ON_DEMAND, "false", "true"},
    {"durable", TRAIT_MEMORY_ONLY, "true", "false"},
    {"private", TRAIT_PRIVATE, "false", "true"},
    {.name = "keep"},
    {.name = "store"},
    {"upgrade", TRAIT_UPGRADE_AUTO, "\"manual\"", "\"auto\""},
    {"on_bug", TRAIT_BUG_FAILS, "\"stall\"", "\"fail\""},
    {0},
};

static const struct word hooks[] = {
    {.name = "unknown"},
    {.name = "ended", .trait = TRAIT_ENDED},
    {.name = "conversation", .trait = TRAIT_CONVERSATION},
    {.name = "missing", .trait = TRAIT_MISSING},
    {.name = "upgraded", .trait = TRAIT_UPGRADED},
    {.name = "summary", .trait = TRAIT_SUMMARY},
    {.name = "event", .trait = TRAIT_EVENT},
    {0},
};

static const struct word stages[] = {
    {.name = "init", .trait = TRAIT_INIT}, {.name = "run", .trait = TRAIT_RUN}, {0}};
static const struct word groups[] = {{.name = "on"}, {.name = "query"}, {.name = "when"}, {0}};

static const struct word *find_word(const struct word *words, const char *name) {
    for (; words->name; words++)
        if (!strcmp(words->name, name)) return words;
    return NULL;
}

/* How many characters must be added, dropped or changed. `known` is one of our words. */
static size_t count_edits(const char *known, const char *given) {
    size_t row[32], size = strlen(known);
    for (size_t i = 0; i <= size; i++) row[i] = i;
    for (const char *end = given + strnlen(given, LIMITS_NAME_BYTES); given < end; given++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= size; i++) {
            size_t changed = diagonal + (known[i - 1] != *given);
            size_t shifted = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
            diagonal = row[i];
            row[i] = changed < shifted ? changed : shifted;
        }
    }
    return row[size];
}

static const struct word *check_word(lua_State *L, const struct word *words, const char *kind,
                                     const char *name) {
    const struct word *nearest = find_word(words, name);
    if (nearest) return nearest;
    nearest = words;
    lua_pushstring(L, words->name);
    while ((++words)->name) {
        if (count_edits(words->name, name) < count_edits(nearest->name, name)) nearest = words;
        lua_pushfstring(L, ", %s", words->name);
        lua_concat(L, 2);
    }
    sandbox_raise(L, "unknown %s '%s'; did you mean '%s'? The %ss are %s", kind, name, nearest->name, kind,
                  lua_tostring(L, -1));
}

static const char *push_spelling(lua_State *L, int index) {
    const char *text = sandbox_to_text(L, index).data;
    return lua_type(L, index) == LUA_TSTRING ? lua_pushfstring(L, "\"%s\"", text) : text;
}

static int64_t check_keep(lua_State *L, int index) {
    bool is_forever = lua_type(L, index) == LUA_TSTRING && !strcmp(lua_tostring(L, index), "forever");
    return is_forever ? NEVER_MS : library_check_duration(L, index, "the option 'keep'");
}

static void check_store(lua_State *L, int index) {
    struct error error;
    if (lua_type(L, index) != LUA_TSTRING ||
        path_check_name((struct bytes){lua_tostring(L, index), lua_rawlen(L, index)}, &error))
        sandbox_raise(L, "the option 'store' is the name of one of the config's `stores`");
}

static void record_options(lua_State *L, int given, int process) {
    uint32_t traits = 0;
    int64_t keep_ms = DEFAULT_KEEP_MS;
    int top = lua_gettop(L), contents = value_open_proxy(L, given) ? top + 1 : given;
    lua_Integer count = sandbox_push_keys(L, contents);
    int keys = lua_gettop(L), value = keys + 2;
    for (lua_Integer i = 1; i <= count; i++, lua_settop(L, keys)) {
        if (lua_rawgeti(L, keys, i) != LUA_TSTRING)
            sandbox_raise(L, "a process's options have names, as in { on_demand = true }");
        const struct word *option = check_word(L, options, "option", lua_tostring(L, -1));
        lua_getfield(L, contents, option->name);
        if (!strcmp(option->name, "store")) {
            check_store(L, value);
            lua_setfield(L, process, "store");
            continue;
        }
        if (!option->trait) {
            keep_ms = check_keep(L, value);
            continue;
        }
        const char *spelling = push_spelling(L, value);
        if (!strcmp(spelling, option->with)) {
            traits |= option->trait;
        } else if (strcmp(spelling, option->without) != 0) {
            sandbox_raise(L, "the option '%s' is %s or %s, not %s", option->name, option->without,
                          option->with, spelling);
        }
    }
    if ((traits & TRAIT_MEMORY_ONLY) && lua_getfield(L, process, "store") != LUA_TNIL)
        sandbox_raise(L, "a process with durable = false is in no store, so it takes no option 'store'");
    lua_settop(L, top);
    lua_pushinteger(L, traits);
    lua_setfield(L, process, "traits");
    lua_pushinteger(L, keep_ms);
    lua_setfield(L, process, "keep_ms");
}

/* The upvalues of `define`, after the load. */
enum { PROCESS = lua_upvalueindex(2), GROUP = lua_upvalueindex(3) };

static const char *push_text_field(lua_State *L, int table, const char *name) {
    lua_getfield(L, table, name);
    return lua_tostring(L, -1);
}

/* A version is its file and what that requires, so it would lack what any other file adds. */
static void check_open(lua_State *L) {
    const struct load *loading = lua_touserdata(L, LOAD);
    if (!loading->files) freeze_refuse(L, "a field of a process");
    const char *file = push_text_field(L, PROCESS, "file");
    if (!loader_find_running(L, LOAD, file))
        sandbox_raise(
            L, "the process '%s' belongs to %s, and only that file, or one that it requires, can add to it",
            push_text_field(L, PROCESS, "name"), file);
}

static int define(lua_State *L) { /* __newindex */
    check_open(L);
    size_t size = lua_type(L, 2) == LUA_TSTRING ? lua_rawlen(L, 2) : 0;
    if (size == 0 || size > LIMITS_NAME_BYTES || strlen(lua_tostring(L, 2)) != size)
        sandbox_raise(L, "the name of a handler or method is text of 1 to %d bytes", LIMITS_NAME_BYTES);
    const char *name = lua_tostring(L, 2), *group = lua_tostring(L, GROUP);
    const char *process = push_text_field(L, PROCESS, "name");
    const char *title = group ? lua_pushfstring(L, "%s.%s:%s", process, group, name)
                              : lua_pushfstring(L, "%s:%s", process, name);
    if (group && !strcmp(group, "when")) check_word(L, hooks, "hook", name);
    if (!group && find_word(groups, name))
        sandbox_raise(L, "'%s' is built in and cannot be replaced; add to it with `function %s.%s:NAME(...)`",
                      name, process, name);
    bool is_method = !group && !find_word(stages, name);
    if (is_method && self_is_reserved(name))
        sandbox_raise(L, "%s would shadow the built-in self.%s; choose another name", title, name);
    if (!is_method && !lua_isfunction(L, 3))
        sandbox_raise(L, "%s must be a function, not a %s", title, luaL_typename(L, 3));
    value_open_proxy(L, 1);
    if (lua_getfield(L, -1, name) == LUA_TFUNCTION) sandbox_raise(L, "%s is defined twice", title);
    lua_pushvalue(L, 3);
    lua_setfield(L, -3, name);
    return 0;
}

/* Pushes the proxy of a group, or for NULL that of the process itself, and records its backing. */
static void push_proxy(lua_State *L, int process, const char *group) {
    lua_createtable(L, 0, 1);
    lua_createtable(L, 0, 2);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, process, group ? group : "fields");
    lua_pushvalue(L, -1);
    lua_rawsetp(L, -4, &value_proxy_key);
    lua_setfield(L, -2, "__index");
    lua_pushvalue(L, LOAD);
    lua_pushvalue(L, process);
    lua_pushstring(L, group);
    lua_pushcclosure(L, define, 3);
    lua_setfield(L, -2, "__newindex");
    lua_setmetatable(L, -2);
}

static const char *check_process_name(lua_State *L) {
    if (lua_type(L, 1) != LUA_TSTRING)
        sandbox_raise(L, "stemma.process takes a name first, as in stemma.process(\"order\"), not a %s",
                      luaL_typename(L, 1));
    struct bytes name;
    struct error error;
    name.data = lua_tolstring(L, 1, &name.size);
    if (path_check_name(name, &error)) sandbox_raise(L, "%s", error.message);
    if (broker_owns_name(name))
        sandbox_raise(L, "the process '%s' is built in; choose another name", name.data);
    return name.data;
}

int loader_define_process(lua_State *L) {
    const struct load *loading = lua_touserdata(L, LOAD);
    if (!loading->files) sandbox_raise(L, "stemma.process can only be called while a file loads");
    const char *name = check_process_name(L);
    if (lua_isnoneornil(L, 2)) {
        lua_settop(L, 1);
        lua_newtable(L);
    }
    if (!lua_istable(L, 2))
        sandbox_raise(L, "a process's options are a table, not a %s", luaL_typename(L, 2));
    int processes = load_push(L, LOAD, LOAD_PROCESSES), stack = load_push(L, LOAD, LOAD_STACK);
    if (lua_getfield(L, processes, name) != LUA_TNIL)
        sandbox_raise(L, "the process '%s' is already defined at %s", name, push_text_field(L, -1, "place"));

    lua_newtable(L);
    int process = lua_gettop(L);
    record_options(L, 2, process);
    lua_pushvalue(L, 1);
    lua_setfield(L, process, "name");
    /* Not the caller's file, which may be a library that makes processes for others. */
    lua_rawgeti(L, stack, (lua_Integer)lua_rawlen(L, stack));
    lua_setfield(L, process, "file");
    lua_Debug frame;
    guard_find_script(L, &frame);
    lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
    lua_setfield(L, process, "place");

    push_proxy(L, process, NULL);
    lua_getfield(L, process, "fields");
    for (const struct word *group = groups; group->name; group++) {
        push_proxy(L, process, group->name);
        lua_setfield(L, -2, group->name);
    }
    lua_pop(L, 1);
    lua_pushvalue(L, process);
    lua_setfield(L, processes, name);
    return 1;
}

static uint32_t traits_of_defined(lua_State *L, int process, const char *backing, const struct word *words) {
    uint32_t traits = 0;
    lua_getfield(L, process, backing);
    for (; words->name; words++, lua_pop(L, 1))
        if (lua_getfield(L, -1, words->name) != LUA_TNIL) traits |= words->trait;
    lua_pop(L, 1);
    return traits;
}

uint32_t loader_traits(lua_State *L, int process) {
    lua_getfield(L, process, "traits");
    uint32_t traits = (uint32_t)lua_tointeger(L, -1);
    lua_pop(L, 1);
    return traits | traits_of_defined(L, process, "fields", stages) |
           traits_of_defined(L, process, "when", hooks);
}

void loader_push_program(lua_State *L, int process) {
    lua_createtable(L, 0, 6);
    lua_newtable(L);
    int methods = lua_gettop(L), program = methods - 1;
    lua_getfield(L, process, "fields");
    for (lua_pushnil(L); lua_next(L, methods + 1);) {
        const char *name = lua_tostring(L, -2);
        bool is_group = find_word(groups, name);
        if (is_group) {
            lua_pop(L, 1);
            lua_getfield(L, process, name);
        }
        lua_setfield(L, is_group || find_word(stages, name) ? program : methods, name);
    }
    lua_pop(L, 1);
    lua_setfield(L, program, "methods");
}
