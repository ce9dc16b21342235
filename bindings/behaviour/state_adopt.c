/* Takes tables into the state: checks them all, and only then hollows each into a proxy. */
#include <limits.h>

#include "behaviour/state_parts.h"

enum { LOOK_TABLES = 1 << 16 };

struct adoption {
    lua_State *L;
    struct machine *machine;
    struct roster roster; /* Once a table is checked, `rest` has under it not its number but its count of
                             keys, plus 1. */
    lua_Integer first_count;
    int copies; /* The stack index of {frozen table = its plain copy}, which is made at the first. */
    bool has_copies;
};

/* Replaces the table on top by its copy, if it has one. */
static bool swap_for_copy(const struct adoption *adoption) {
    lua_State *L = adoption->L;
    if (!adoption->has_copies || !lua_istable(L, -1)) return false;
    lua_pushvalue(L, -1);
    bool found = lua_rawget(L, adoption->copies) != LUA_TNIL;
    lua_remove(L, found ? -2 : -1);
    return found;
}

/* Replaces the frozen table on top by a shallow copy, the same one each time. False if it is not frozen, or
 * had a user's metatable. */
static bool thaw(struct adoption *adoption) {
    lua_State *L = adoption->L;
    if (swap_for_copy(adoption)) return true;
    int frozen = lua_gettop(L), backing = frozen + 1, copy = frozen + 2;
    if (!value_open_proxy(L, frozen)) return false;
    enum mark mark = value_mark(L, &adoption->machine->values, backing);
    if (mark >= MARK_STATE) return false;
    lua_newtable(L);
    value_set_mark(L, &adoption->machine->values, copy, mark);
    for (lua_pushnil(L); lua_next(L, backing); lua_rawset(L, copy)) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
    }
    if (!adoption->has_copies) {
        lua_newtable(L);
        lua_replace(L, adoption->copies);
        adoption->has_copies = true;
    }
    lua_pushvalue(L, frozen);
    lua_pushvalue(L, copy);
    lua_rawset(L, adoption->copies);
    lua_copy(L, copy, frozen);
    lua_settop(L, frozen);
    return true;
}

/* Each table will need a backing. The roster will be garbage by then: it has an item and a pair for each, in
 * parts whose sizes are powers of two. */
static void foresee(const struct adoption *adoption) {
    int64_t count = adoption->roster.count - 1, room = LOOK_TABLES;
    while (room < count) room *= 2;
    guard_foresee(adoption->L, count * VALUE_TABLE_BYTES - room * (VALUE_ITEM_BYTES + VALUE_PAIR_BYTES));
}

/* Checks the value on top, and puts it on the roster if it is a table that is still to be hollowed. */
static bool admit(struct adoption *adoption) {
    lua_State *L = adoption->L;
    int type = lua_type(L, -1);
    if (type != LUA_TTABLE) return value_is_scalar(L, -1, type);
    enum mark mark = value_mark(L, &adoption->machine->values, -1);
    if (mark == MARK_STATE) return true;
    if (mark == MARK_OTHER && !thaw(adoption)) return false;
    lua_Integer before = adoption->roster.count;
    roster_number(L, &adoption->roster);
    if (UNLIKELY(before % LOOK_TABLES == 0) && before && adoption->roster.count > before) foresee(adoption);
    return true;
}

static bool check_table(struct adoption *adoption, lua_Integer number) {
    lua_State *L = adoption->L;
    lua_Integer count = 0;
    roster_push(L, &adoption->roster, number);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1), count++)
        if (!value_is_key_type(lua_type(L, -2)) || !admit(adoption)) return false;
    if (number == 1) {
        adoption->first_count = count;
        lua_pop(L, 1);
    } else {
        lua_pushinteger(L, count + 1);
        lua_rawset(L, adoption->roster.rest);
    }
    return count <= INT_MAX;
}

/* Of the table on top. */
static int key_count(const struct adoption *adoption, lua_Integer number) {
    if (number == 1) return (int)adoption->first_count;
    lua_pushvalue(adoption->L, -1);
    lua_rawget(adoption->L, adoption->roster.rest);
    lua_Integer count = lua_tointeger(adoption->L, -1) - 1;
    lua_pop(adoption->L, 1);
    return (int)count;
}

static void hollow(const struct adoption *adoption, lua_Integer number) {
    lua_State *L = adoption->L;
    const struct values *values = &adoption->machine->values;
    roster_push(L, &adoption->roster, number);
    int count = key_count(adoption, number);
    int table = lua_gettop(L), backing = table + 1;
    lua_Unsigned border = lua_rawlen(L, table);
    int items = border <= (lua_Unsigned)count ? (int)border : 0;
    lua_createtable(L, items, count - items);
    enum mark mark = value_mark(L, values, table);
    if (mark != MARK_NONE) value_set_mark(L, values, backing, mark);
    state_log_fresh(L, &adoption->machine->barrier);
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        swap_for_copy(adoption);
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -2);
        lua_rawset(L, backing);
        lua_pushvalue(L, -2);
        lua_pushnil(L);
        lua_rawset(L, table);
    }
    lua_rawsetp(L, table, &value_proxy_key);
    value_set_mark(L, values, table, MARK_STATE);
    lua_pop(L, 1);
}

bool state_try_adopt(lua_State *L, struct machine *machine) {
    int value = lua_gettop(L), type = lua_type(L, value);
    if (type != LUA_TTABLE) return value_is_scalar(L, value, type);
    value_need_stack(L, 14);
    lua_pushnil(L);
    struct adoption adoption = {.L = L, .machine = machine, .copies = value + 1, .roster = roster_open(L)};
    lua_pushvalue(L, value);
    bool fit = admit(&adoption);
    for (lua_Integer number = 1; fit && number <= adoption.roster.count; number++)
        fit = check_table(&adoption, number);
    for (lua_Integer number = 1; fit && number <= adoption.roster.count; number++) hollow(&adoption, number);
    if (fit) lua_copy(L, -1, value);
    lua_settop(L, value);
    return fit;
}

void state_adopt(lua_State *L, int index, const char *what) {
    struct machine *machine = machine_of(L);
    index = lua_absindex(L, index);
    value_need_stack(L, 1);
    lua_pushvalue(L, index);
    if (!state_try_adopt(L, machine)) value_raise_unfit(L, &machine->values, index, what, VALUE_IN_STATE);
    lua_replace(L, index);
}
