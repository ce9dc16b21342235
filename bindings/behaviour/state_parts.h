/* What the files behind state.h share. */
#ifndef STEMMA_BEHAVIOUR_STATE_PARTS_H
#define STEMMA_BEHAVIOUR_STATE_PARTS_H

#include "behaviour/machine.h"
#include "behaviour/value_parts.h"

/* Tables numbered from 1, which makes a walk of any depth a loop. It lives in two stack slots, and the
 * first table has one to itself, so that a flat value allocates nothing. */
struct roster {
    int first, rest;
    lua_Integer count;
};

static inline struct roster roster_open(lua_State *L) {
    int top = lua_gettop(L);
    lua_settop(L, top + 2);
    return (struct roster){top + 1, top + 2, 0};
}

static inline void roster_push(lua_State *L, const struct roster *roster, lua_Integer number) {
    if (number == 1) lua_pushvalue(L, roster->first);
    if (number > 1) lua_rawgeti(L, roster->rest, number - 1);
}

/* Gives the table on top the next number. */
static inline void roster_append(lua_State *L, struct roster *roster) {
    if (++roster->count == 1) {
        lua_copy(L, -1, roster->first);
        return;
    }
    if (roster->count == 2) {
        lua_createtable(L, 4, 4);
        lua_replace(L, roster->rest);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, roster->rest, roster->count - 1);
}

/* The number of the table on top, which is appended if it has none. */
static inline lua_Integer roster_number(lua_State *L, struct roster *roster) {
    if (lua_rawequal(L, -1, roster->first)) return 1;
    if (roster->count > 1) {
        lua_pushvalue(L, -1);
        lua_rawget(L, roster->rest);
        lua_Integer number = lua_tointeger(L, -1);
        lua_pop(L, 1);
        if (number) return number;
    }
    roster_append(L, roster);
    if (roster->count == 1) return 1;
    lua_pushvalue(L, -1);
    lua_pushinteger(L, roster->count);
    lua_rawset(L, roster->rest);
    return roster->count;
}

/* state_adopt for the value on top, but false in place of the error. */
bool state_try_adopt(lua_State *L, struct machine *machine);

void state_log_open(lua_State *L, struct barrier *barrier);
/* Keeps the before-image of a write. The key, the new value and the backing are on top, in that order. */
void state_log_write(lua_State *L, struct barrier *barrier);
/* Keeps those of a range of items of the backing on top. */
void state_log_items(lua_State *L, struct barrier *barrier, lua_Integer first, lua_Integer last);
/* Tells the log that the backing on top was made in this step. */
void state_log_fresh(lua_State *L, const struct barrier *barrier);

#endif
