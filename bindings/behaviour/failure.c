#include <glib.h>

#include "base/pack.h"
#include "behaviour/sandbox.h"
#include "behaviour/self.h"

enum { LONGEST_MESSAGE_BYTES = 16 << 10 };

static int push_raw_field(lua_State *L, int table, const char *name) {
    lua_pushstring(L, name);
    return lua_rawget(L, table < 0 ? table - 1 : table);
}

/* Pushes the table that holds the fields of the error on top, or else the error itself. */
static enum mark push_fields(lua_State *L) {
    lua_pushvalue(L, -1);
    return lua_istable(L, -1) ? value_unwrap(L, &machine_of(L)->values) : MARK_NONE;
}

static bool is_failure(lua_State *L) {
    int top = lua_gettop(L);
    bool coded =
        push_fields(L) != MARK_BUG && lua_istable(L, -1) && push_raw_field(L, -1, "code") != LUA_TNIL;
    lua_settop(L, top);
    return coded;
}

/* Lua names no place for an error in a C function that it calls itself, such as the iterator of `ipairs`. */
static void add_place(lua_State *L) {
    if (lua_type(L, -1) != LUA_TSTRING ||
        g_regex_match_simple(":\\d+: ", lua_tostring(L, -1), G_REGEX_RAW, 0))
        return;
    value_push_where(L);
    lua_insert(L, -2);
    lua_concat(L, 2);
}

int failure_note_traceback(lua_State *L) {
    struct step *step = machine_of(L)->step;
    if (is_failure(L)) return 1;
    add_place(L);
    if (step->replaying) return 1;
    luaL_traceback(L, L, NULL, 1);
    step->traceback->size = 0;
    buffer_add(step->traceback, value_string(L, -1));
    lua_pop(L, 1);
    return 1;
}

void failure_pack_bug(const struct step *step, struct bytes code, struct bytes message, struct buffer *out) {
    if (message.size > LONGEST_MESSAGE_BYTES) message.size = LONGEST_MESSAGE_BYTES;
    /* A client that wants JSON must still be able to read it. */
    char *text = g_utf8_make_valid(message.data, (gssize)message.size);
    pack_map(out, 3);
    pack_text(out, "code");
    pack_string(out, code);
    pack_text(out, "message");
    pack_text(out, text);
    pack_text(out, "source");
    pack_string(out, step->path);
    g_free(text);
}

static void pack_bug(lua_State *L, const struct step *step, struct buffer *out) {
    int error = lua_gettop(L);
    bool is_own = push_fields(L) == MARK_BUG && push_raw_field(L, -1, "code") == LUA_TSTRING;
    struct bytes code = is_own ? value_string(L, -1) : BYTES("failed");
    bool has_message = lua_istable(L, error + 1) && push_raw_field(L, error + 1, "message") == LUA_TSTRING;
    struct bytes message = has_message ? value_string(L, -1) : sandbox_to_text(L, error);
    if (!has_message && !lua_isstring(L, error) && !luaL_getmetafield(L, error, "__tostring")) {
        lua_pushfstring(L, "the error is %s, with no code", value_describe(L, error).text);
        message = value_string(L, -1);
    }
    failure_pack_bug(step, code, message, out);
}

static void set_default(lua_State *L, int table, const char *name) {
    bool absent = push_raw_field(L, table, name) == LUA_TNIL;
    lua_pop(L, absent ? 1 : 2);
    if (absent) lua_setfield(L, table, name);
}

bool failure_pack(lua_State *L, struct buffer *out) {
    struct machine *machine = machine_of(L);
    if (!is_failure(L)) {
        pack_bug(L, machine->step, out);
        return false;
    }
    push_fields(L);
    int fields = lua_gettop(L), copy = fields + 1;
    lua_createtable(L, 0, 4);
    for (lua_pushnil(L); lua_next(L, fields); lua_rawset(L, copy)) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
    }
    push_raw_field(L, copy, "code");
    sandbox_to_text(L, -1);
    set_default(L, copy, "message");
    lua_pushlstring(L, machine->step->path.data, machine->step->path.size);
    set_default(L, copy, "source");
    value_pack(L, &machine->values, copy, "error", out, NULL);
    return true;
}

void failure_push(lua_State *L, struct bytes packed) {
    const struct values *values = &machine_of(L)->values;
    value_push(L, values, packed);
    value_set_mark(L, values, -1, MARK_ERROR);
}
