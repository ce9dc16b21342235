#include "behaviour/sandbox.h"
#include "behaviour/self.h"

struct address self_check_address(lua_State *L, int index) {
    if (lua_type(L, index) == LUA_TSTRING) return (struct address){value_string(L, index), 0};
    const struct promised *future = future_test(L, index);
    if (!future) library_raise_type(L, index, "an address", "a path or a future");
    if (!future->path_size) value_raise(L, STEMMA_BAD_VALUE, "the future of an HTTP call is no address");
    return (struct address){{future->path, future->path_size}, future->incarnation};
}

struct bytes self_check_name(lua_State *L, int index) {
    struct bytes name = library_check_text(L, index, "a message's name");
    if (UNLIKELY(name.size == 0)) value_raise(L, STEMMA_BAD_VALUE, "a message's name is empty");
    if (UNLIKELY(name.size > LIMITS_NAME_BYTES))
        value_raise(L, STEMMA_LIMIT, "a message's name is longer than %d bytes", LIMITS_NAME_BYTES);
    return name;
}

struct bytes self_check_value(lua_State *L, struct step *step, int index, const char *what) {
    struct machine *machine = machine_of(L);
    buffer_recycle(&machine->scratch);
    if (!lua_isnoneornil(L, index))
        value_pack(L, &machine->values, index, what, &machine->scratch, step->hash);
    guard_charge(L, machine->scratch.size + SELF_EFFECT_BYTES);
    return buffer_bytes(&machine->scratch);
}

void self_check_function(lua_State *L, int index, const char *what) {
    if (!lua_isfunction(L, index)) library_raise_type(L, index, what, "a function");
}

static bool is_among(lua_State *L, int key, const char *const *names) {
    for (; lua_type(L, key) == LUA_TSTRING && *names; names++)
        if (bytes_equal(value_string(L, key), bytes_of(*names))) return true;
    return false;
}

/* Names the first in key order, which is the same in every run. */
static _Noreturn void raise_unknown(lua_State *L, int index, const char *what, const char *const *names) {
    sandbox_push_keys(L, index);
    int keys = lua_gettop(L);
    for (lua_Integer i = 1; lua_rawgeti(L, keys, i), is_among(L, -1, names); i++) lua_pop(L, 1);
    struct quote key = quote_text(sandbox_to_text(L, -1));
    struct buffer *known = value_scratch(&machine_of(L)->values, 0);
    for (; *names; names++) buffer_printf(known, "%s%s", known->size ? ", " : "", *names);
    value_raise(L, STEMMA_BAD_VALUE, "%s has no option %s; it takes %s", what, key.text, known->data);
}

bool self_check_options(lua_State *L, int index, const char *what, const char *const *names) {
    if (lua_isnoneornil(L, index)) return false;
    if (!lua_istable(L, index))
        library_raise_type(L, index, lua_pushfstring(L, "the options of %s", what), "a table");
    if (value_open_proxy(L, index)) lua_replace(L, index);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        if (!is_among(L, -2, names)) raise_unknown(L, index, what, names);
    return true;
}

lua_Integer self_check_count(lua_State *L, int table, const char *name, lua_Integer least,
                             lua_Integer fallback) {
    if (lua_getfield(L, table, name) == LUA_TNIL) return fallback;
    int is_whole = 0;
    lua_Integer count = lua_type(L, -1) == LUA_TNUMBER ? lua_tointegerx(L, -1, &is_whole) : 0;
    if (!is_whole || count < least || count > UINT32_MAX)
        value_raise(L, STEMMA_BAD_VALUE, "%s must be a whole number from %d to %u", name, (int)least,
                    UINT32_MAX);
    return count;
}

bool self_check_flag(lua_State *L, int table, const char *name, bool fallback) {
    int type = lua_getfield(L, table, name);
    if (type != LUA_TNIL && type != LUA_TBOOLEAN) library_raise_type(L, lua_gettop(L), name, "true or false");
    return type == LUA_TNIL ? fallback : lua_toboolean(L, -1);
}

struct when self_check_when(lua_State *L, int index, const char *what) {
    if (!lua_istable(L, index)) return (struct when){library_check_duration(L, index, what), false};
    self_check_options(L, index, what, (const char *[]){"at", NULL});
    lua_getfield(L, index, "at");
    struct when when = {library_check_time(L, lua_gettop(L), "at"), true};
    lua_pop(L, 1);
    return when;
}

bool self_may_add_undo(lua_State *L) {
    enum step_kind role = machine_of(L)->step->fiber->role;
    if (role == STEP_INIT || role == STEP_UPGRADED)
        sandbox_raise(L, "only run and handlers can register an undo");
    return role != STEP_UNDO;
}

int self_check_undo_option(lua_State *L, int options) {
    if (lua_getfield(L, options, "undo") == LUA_TNIL) return 0;
    self_check_function(L, lua_gettop(L), "undo");
    return self_may_add_undo(L) ? lua_gettop(L) : 0;
}
