/* Before-images. A step's first writes go on a stack, at almost no cost. A long step goes on in `seen`,
 * which keeps only the first image of each key:
 *   seen[backing] = {key = image}, or true if the step made that backing, which then needs no undoing;
 *   seen[n] = the n-th backing that has images.
 * Its keys are weak, so that it does not keep the step's garbage. */
#include "behaviour/state_order.h"
#include "behaviour/state_parts.h"

enum { RECENT_WRITES = 256, SLOTS_PER_WRITE = 3 };

static char absent; /* The image of a key that had no value. */

void state_log_open(lua_State *L, struct barrier *barrier) {
    barrier->recent = lua_newthread(L);
    barrier->log = luaL_ref(L, LUA_REGISTRYINDEX);
    if (!lua_checkstack(barrier->recent, RECENT_WRITES * SLOTS_PER_WRITE)) memory_exhausted();
    lua_pushboolean(L, false);
    barrier->seen = luaL_ref(L, LUA_REGISTRYINDEX);
}

static void push_seen(lua_State *L, const struct barrier *barrier) {
    if (lua_rawgeti(L, LUA_REGISTRYINDEX, barrier->seen) == LUA_TTABLE) return;
    lua_pop(L, 1);
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    lua_rawseti(L, LUA_REGISTRYINDEX, barrier->seen);
}

void state_log_fresh(lua_State *L, const struct barrier *barrier) {
    if (LIKELY(barrier->writes <= RECENT_WRITES)) return;
    push_seen(L, barrier);
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

/* Pushes `seen`, then the backing's images. False if it needs none. */
static bool push_images(lua_State *L, struct barrier *barrier, int backing, int items) {
    push_seen(L, barrier);
    lua_pushvalue(L, backing);
    int type = lua_rawget(L, -2);
    if (type != LUA_TNIL) return type == LUA_TTABLE;
    lua_pop(L, 1);
    lua_pushvalue(L, backing);
    lua_rawseti(L, -2, barrier->touched + 1);
    lua_createtable(L, items, 0);
    lua_pushvalue(L, backing);
    lua_pushvalue(L, -2);
    lua_rawset(L, -4);
    barrier->touched++; /* Last: any line above may run out of memory. */
    return true;
}

static void log_once(lua_State *L, struct barrier *barrier) {
    int backing = lua_gettop(L), value = backing - 1, key = backing - 2, images = backing + 2;
    if (push_images(L, barrier, backing, 0)) {
        lua_pushvalue(L, key);
        lua_pushvalue(L, key);
        if (lua_rawget(L, images) == LUA_TNIL) {
            lua_copy(L, key, -1);
            if (lua_rawget(L, backing) == LUA_TNIL) {
                lua_pop(L, 1);
                lua_pushlightuserdata(L, &absent);
            }
            lua_rawset(L, images);
        } else if (lua_isnil(L, value) && lua_touserdata(L, -1) == &absent) {
            lua_copy(L, value, -1); /* The key has come and gone, as in a queue. */
            lua_rawset(L, images);
        }
    }
    lua_settop(L, backing);
}

void state_log_write(lua_State *L, struct barrier *barrier) {
    if (UNLIKELY(barrier->writes++ >= RECENT_WRITES)) {
        log_once(L, barrier);
        return;
    }
    lua_pushvalue(L, -1);
    lua_pushvalue(L, -4);
    lua_pushvalue(L, -1);
    lua_rawget(L, -3);
    lua_xmove(L, barrier->recent, SLOTS_PER_WRITE);
}

void state_log_items(lua_State *L, struct barrier *barrier, lua_Integer first, lua_Integer last) {
    int backing = lua_gettop(L), images = backing + 2;
    barrier->writes += RECENT_WRITES + 1; /* From here on the step is a long one. */
    if (push_images(L, barrier, backing, first < last / 2 ? (int)last : 0)) {
        for (lua_Integer at = first; at <= last; at++, lua_settop(L, images)) {
            guard_pace(L, (uint64_t)at);
            if (lua_rawgeti(L, images, at) != LUA_TNIL) continue;
            if (lua_rawgeti(L, backing, at) == LUA_TNIL) lua_pushlightuserdata(L, &absent);
            lua_rawseti(L, images, at);
        }
    }
    lua_settop(L, backing);
}

void state_keep(lua_State *L) {
    struct barrier *barrier = &machine_of(L)->barrier;
    if (barrier->writes == 0) return;
    if (UNLIKELY(barrier->writes > RECENT_WRITES)) {
        lua_pushboolean(L, false);
        lua_rawseti(L, LUA_REGISTRYINDEX, barrier->seen);
        barrier->touched = 0;
    }
    lua_settop(barrier->recent, 0);
    barrier->writes = 0;
}

static void undo_seen(lua_State *L, const struct barrier *barrier) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, barrier->seen);
    int seen = lua_gettop(L), backing = seen + 1, images = seen + 2;
    for (lua_Integer i = 1; i <= barrier->touched; i++) {
        lua_rawgeti(L, seen, i);
        lua_pushvalue(L, backing);
        lua_rawget(L, seen);
        for (lua_pushnil(L); lua_next(L, images); lua_pop(L, 1)) {
            lua_pushvalue(L, -2);
            if (lua_touserdata(L, -2) == &absent) {
                lua_pushnil(L);
            } else {
                lua_pushvalue(L, -2);
            }
            state_order_write(L, barrier, backing);
        }
        lua_settop(L, seen);
    }
    lua_pop(L, 1);
}

void state_undo(lua_State *L) {
    struct barrier *barrier = &machine_of(L)->barrier;
    if (!lua_checkstack(L, 8)) memory_exhausted();
    undo_seen(L, barrier);
    while (lua_gettop(barrier->recent)) {
        lua_xmove(barrier->recent, L, SLOTS_PER_WRITE);
        state_order_write(L, barrier, -3);
        lua_pop(L, 1);
    }
    state_keep(L);
}

/* The list has a backing, a key and an image for each write, and so no holes: `absent` stands for nil. */
static void append_image(lua_State *L, int list, lua_Integer *size) {
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_pushlightuserdata(L, &absent);
    }
    for (int slot = SLOTS_PER_WRITE; slot; slot--) lua_rawseti(L, list, *size + slot);
    *size += SLOTS_PER_WRITE;
}

void state_set_aside(lua_State *L) {
    struct barrier *barrier = &machine_of(L)->barrier;
    int list = lua_gettop(L), seen = list + 1, backing = list + 2, images = list + 3;
    lua_Integer size = (lua_Integer)lua_rawlen(L, list);
    if (!lua_checkstack(L, 10) || !lua_checkstack(barrier->recent, SLOTS_PER_WRITE)) memory_exhausted();
    for (int at = 1, last = lua_gettop(barrier->recent); at < last; at += SLOTS_PER_WRITE) {
        for (int slot = 0; slot < SLOTS_PER_WRITE; slot++) lua_pushvalue(barrier->recent, at + slot);
        lua_xmove(barrier->recent, L, SLOTS_PER_WRITE);
        append_image(L, list, &size);
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, barrier->seen);
    for (lua_Integer i = 1; i <= barrier->touched; i++, lua_settop(L, seen)) {
        lua_rawgeti(L, seen, i);
        lua_pushvalue(L, backing);
        lua_rawget(L, seen);
        for (lua_pushnil(L); lua_next(L, images); lua_pop(L, 1)) {
            lua_pushvalue(L, backing);
            lua_pushvalue(L, -3);
            lua_pushvalue(L, -3);
            append_image(L, list, &size);
        }
    }
    lua_settop(L, list);
    state_keep(L);
}

void state_flip(lua_State *L, bool back) {
    int list = lua_gettop(L), backing = list + 1, key = list + 2, image = list + 3;
    lua_Integer count = (lua_Integer)lua_rawlen(L, list) / SLOTS_PER_WRITE;
    if (!lua_checkstack(L, 6)) memory_exhausted();
    for (lua_Integer i = 0; i < count; i++, lua_settop(L, list)) {
        lua_Integer at = (back ? count - 1 - i : i) * SLOTS_PER_WRITE;
        for (int slot = 1; slot <= SLOTS_PER_WRITE; slot++) lua_rawgeti(L, list, at + slot);
        lua_pushvalue(L, key);
        if (lua_rawget(L, backing) == LUA_TNIL) lua_pushlightuserdata(L, &absent);
        lua_rawseti(L, list, at + SLOTS_PER_WRITE);
        lua_settop(L, image);
        if (lua_touserdata(L, image) == &absent) {
            lua_pop(L, 1);
            lua_pushnil(L);
        }
        state_order_write(L, &machine_of(L)->barrier, backing);
    }
}
