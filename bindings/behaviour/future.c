/* Futures as scripts hold them. A mind finds its unsettled ones in a weak table, so one that is dropped costs
 * no more than the core's record of it. */
#include "behaviour/self.h"
#include "core/item.h"

enum { VALUE_OUTCOME = 1, VALUE_UNDO, VALUE_FOR_UNDO };

static int future_index(lua_State *L) {
    const struct promised *future = lua_touserdata(L, 1);
    struct bytes key = lua_type(L, 2) == LUA_TSTRING ? value_string(L, 2) : NO_BYTES;
    if (bytes_equal(key, BYTES("done"))) {
        lua_pushboolean(L, future->done);
    } else if (bytes_equal(key, BYTES("path")) && future->path_size) {
        lua_pushlstring(L, future->path, future->path_size);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

static void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

void future_open(struct machine *machine) {
    lua_State *L = machine->L;
    static const luaL_Reg events[] = {{"__index", future_index}, {"__metatable", NULL}, {NULL, NULL}};
    luaL_newlib(L, events);
    set_text(L, "__name", "future");
    machine->future_pointer = lua_topointer(L, -1);
    machine->future_metatable = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    set_text(L, "__mode", "v");
    machine->weak_metatable = luaL_ref(L, LUA_REGISTRYINDEX);
}

struct promised *future_test(lua_State *L, int index) {
    if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
    bool is_future = lua_topointer(L, -1) == machine_of(L)->future_pointer;
    lua_pop(L, 1);
    return is_future ? lua_touserdata(L, index) : NULL;
}

static lua_Integer key_of(uint64_t id) { return (lua_Integer)(id / ID_KINDS); }

struct promised *future_push(lua_State *L, const struct promise *promise, int undo) {
    struct machine *machine = machine_of(L);
    struct mind *mind = machine->step->mind;
    struct bytes path = promise->to.path;
    struct promised *future =
        lua_newuserdatauv(L, sizeof *future + path.size, undo ? VALUE_FOR_UNDO : VALUE_OUTCOME);
    *future = (struct promised){.id = promise->id,
                                .incarnation = promise->to.incarnation,
                                .undoable = undo,
                                .path_size = (uint16_t)path.size};
    memcpy(future->path, path.data, path.size);
    push_reference(L, machine->future_metatable);
    lua_setmetatable(L, -2);
    if (!mind->futures) {
        lua_newtable(L);
        push_reference(L, machine->weak_metatable);
        lua_setmetatable(L, -2);
        mind->futures = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    push_reference(L, mind->futures);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, key_of(future->id));
    lua_pop(L, 1);
    if (!undo) return future;
    lua_pushvalue(L, undo);
    lua_setiuservalue(L, -2, VALUE_UNDO);
    lua_pushvalue(L, -1);
    fiber_add_undo(L, machine->step->fiber);
    return future;
}

void future_push_value(lua_State *L, int index) { lua_getiuservalue(L, index, VALUE_OUTCOME); }

bool future_push_undo(lua_State *L, int index) {
    index = lua_absindex(L, index);
    if (!((const struct promised *)lua_touserdata(L, index))->undo_due) return false;
    lua_getiuservalue(L, index, VALUE_UNDO);
    lua_getiuservalue(L, index, VALUE_FOR_UNDO);
    return true;
}

static void settle(struct machine *machine, const struct step *step, uint64_t id, bool ok,
                   struct bytes value) {
    lua_State *L = machine->L;
    push_reference(L, step->mind->futures);
    lua_rawgeti(L, -1, key_of(id));
    struct promised *future = lua_touserdata(L, -1);
    if (future && !future->done) {
        future->done = true;
        future->ok = ok;
        future->order = step->in.number;
        if (ok) value_push(L, &machine->values, value);
        if (!ok) failure_push(L, value);
        lua_setiuservalue(L, -2, VALUE_OUTCOME);
    }
    if (future && future->undoable &&
        ok) { /* Its own copy, and also of an answer that comes after a timeout. */
        future->undo_due = true;
        value_push(L, &machine->values, value);
        lua_setiuservalue(L, -2, VALUE_FOR_UNDO);
    }
    if (future && (ok || !future->undoable)) {
        lua_pushnil(L);
        lua_rawseti(L, -3, key_of(id));
    }
    lua_pop(L, 2);
}

void future_settle(struct machine *machine, const struct step *step) {
    settle(machine, step, step->in.ref, step->in.flags & ENTRY_OK, step->in.payload);
}

void future_abandon(struct machine *machine, const struct step *step, uint64_t first_id) {
    if (!step->mind->futures || first_id == step->next_id) return;
    struct error error;
    error_set(&error, STEMMA_CANCELLED, "the step that made this future has raised, so nothing was sent");
    machine->scratch.size = 0;
    error_pack(&machine->scratch, &error, 0);
    for (uint64_t number = first_id + 1; number <= step->next_id; number++)
        settle(machine, step, number * ID_KINDS, false, buffer_bytes(&machine->scratch));
}
