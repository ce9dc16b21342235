/* Undos see the locals as the last kept step left them, and only a replay of the whole instance can put those
 * back. Most steps that fail have changed none that an undo can reach, which a digest of them shows. */
#include "base/hash.h"
#include "behaviour/self.h"

enum { MOST_VALUES = 512, MOST_OBJECTS = 64, SLOTS_PER_OBJECT = 4 };

struct walk {
    lua_State *L;
    uint64_t digest;
    size_t values, objects;
    const void *seen[MOST_OBJECTS];
};

static bool add_value(struct walk *walk);

static bool add_table(struct walk *walk) {
    lua_State *L = walk->L;
    if (value_open_proxy(L, -1)) return true; /* The barrier puts it back, or it is frozen. */
    int table = lua_gettop(L);
    for (lua_pushnil(L); lua_next(L, table);) {
        if (!add_value(walk)) return false;
        lua_pushvalue(L, -1);
        if (!add_value(walk)) return false;
    }
    return !lua_getmetatable(L, table) || add_value(walk);
}

static bool add_parts(struct walk *walk, int type) {
    lua_State *L = walk->L;
    if (type == LUA_TTABLE) return add_table(walk);
    if (type != LUA_TFUNCTION && !future_test(L, -1)) return false;
    for (int i = 1;
         type == LUA_TFUNCTION ? lua_getupvalue(L, -1, i) != NULL : lua_getiuservalue(L, -1, i) != LUA_TNONE;
         i++)
        if (!add_value(walk)) return false;
    return true;
}

static bool add_object(struct walk *walk, int type) {
    const void *object = lua_topointer(walk->L, -1);
    walk->digest = hash_mix(walk->digest, (uintptr_t)object);
    for (size_t i = 0; i < walk->objects; i++)
        if (walk->seen[i] == object) return true;
    if (walk->objects == MOST_OBJECTS) return false;
    walk->seen[walk->objects++] = object;
    return type == LUA_TLIGHTUSERDATA || add_parts(walk, type);
}

/* Takes it off the top. False if it reaches too much, or what cannot be looked into. */
static bool add_value(struct walk *walk) {
    lua_State *L = walk->L;
    int top = lua_gettop(L), type = lua_type(L, top);
    union {
        double number;
        uint64_t bits;
    } detail = {.bits = lua_toboolean(L, top)};
    if (type == LUA_TNUMBER) detail.number = lua_tonumber(L, top);
    if (lua_isinteger(L, top)) detail.bits = (uint64_t)lua_tointeger(L, top);
    if (type == LUA_TSTRING) detail.bits = hash_bytes(value_string(L, top));
    walk->digest = hash_mix(hash_mix(walk->digest + 1, 2ULL * type + lua_isinteger(L, top)), detail.bits);
    bool is_scalar = type <= LUA_TSTRING && type != LUA_TLIGHTUSERDATA;
    bool whole = ++walk->values <= MOST_VALUES && (is_scalar || add_object(walk, type));
    lua_settop(L, top - 1);
    return whole;
}

uint64_t fiber_digest_locals(struct machine *machine, const struct step *step) {
    lua_State *L = machine->L;
    struct walk walk = {L, .objects = 1, .seen = {step->program->self_pointer}};
    bool whole = lua_checkstack(L, (MOST_OBJECTS + 1) * SLOTS_PER_OBJECT);
    push_reference(L, step->fiber->undos);
    for (uint32_t i = 1; whole && i <= step->fiber->undo_count; i++) {
        lua_rawgeti(L, -1, i);
        whole = add_value(&walk);
    }
    lua_pop(L, 1);
    return whole ? walk.digest : 0;
}
