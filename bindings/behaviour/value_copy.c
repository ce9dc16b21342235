/* Copies a message from table to table. It knows only lists and tables with string keys, well within the
 * limits, and leaves the rest to the packer. */
#include "behaviour/value_parts.h"

enum {
    MOST_LEVELS = 8,
    MOST_BYTES = 256 << 10,
    MOST_PAIRS = 64,
    STEP_SHARE = 1024,   /* The copy is made in the sender's step, and may take ten times its packed size. */
    PAIRS_AT_A_TIME = 8, /* That the stack is given room for. */
    HEAD_BYTES = 9,      /* No value takes more when packed, beside the text of a string. */
};

struct copier {
    lua_State *L;
    const struct values *values;
    int64_t bytes_left;
    unsigned levels_left;
    int room; /* The stack may grow to here. */
};

static bool copy_table(struct copier *copier, int table);

static inline bool make_room(struct copier *copier, int top) {
    enum { SLOTS = 2 * PAIRS_AT_A_TIME + 4 };
    if (LIKELY(top + SLOTS <= copier->room)) return true;
    copier->room = top + 3 * SLOTS;
    return lua_checkstack(copier->L, 3 * SLOTS);
}

/* Each of these replaces the value at the top, whose index it is given, by its copy. */
static inline bool copy_value(struct copier *copier, int value) {
    int type = lua_type(copier->L, value);
    copier->bytes_left -= HEAD_BYTES;
    if (type == LUA_TSTRING) copier->bytes_left -= (int64_t)lua_rawlen(copier->L, value);
    return type == LUA_TTABLE ? copy_table(copier, value) : value_is_scalar(copier->L, value, type);
}

/* The first key and value are above the table, here and in the next. */
static bool copy_items(struct copier *copier, int table) {
    lua_State *L = copier->L;
    lua_Unsigned length = lua_rawlen(L, table), count = 0;
    if (length > MOST_BYTES / HEAD_BYTES) return false;
    int copy = table + 1, key = table + 2;
    lua_createtable(L, (int)length, 0);
    value_set_mark(L, copier->values, -1, MARK_LIST);
    lua_insert(L, copy);
    do {
        if (!lua_isinteger(L, key) || (lua_Unsigned)lua_tointeger(L, key) != ++count) return false;
        if (!copy_value(copier, key + 1) || copier->bytes_left < 0) return false;
        lua_rawseti(L, copy, (lua_Integer)count);
    } while (lua_next(L, table));
    lua_replace(L, table);
    return true;
}

/* The pairs pile up on the stack, so that the copy can be made at its full size. */
static inline bool copy_pairs(struct copier *copier, int table) {
    lua_State *L = copier->L;
    int count = 0;
    for (int key = table + 1;; key += 2) {
        copier->bytes_left -= HEAD_BYTES + (int64_t)lua_rawlen(L, key);
        if (!copy_value(copier, key + 1) || copier->bytes_left < 0) return false;
        if (++count % PAIRS_AT_A_TIME == 0 && (count == MOST_PAIRS || !make_room(copier, key + 1)))
            return false;
        lua_pushvalue(L, key);
        if (!lua_next(L, table)) break;
        if (lua_type(L, key + 2) != LUA_TSTRING) return false;
    }
    lua_createtable(L, 0, count);
    lua_replace(L, table);
    while (count--) lua_rawset(L, table);
    return true;
}

static bool copy_table(struct copier *copier, int table) {
    lua_State *L = copier->L;
    if (!copier->levels_left || !make_room(copier, table)) return false;
    enum mark mark = value_unwrap(L, copier->values);
    if (mark >= MARK_STATE) return false;
    lua_pushnil(L);
    if (!lua_next(L, table)) {
        lua_newtable(L);
        lua_replace(L, table);
        if (mark == MARK_LIST) value_set_mark(L, copier->values, table, mark);
        return true;
    }
    copier->levels_left--;
    bool copied =
        lua_type(L, table + 1) == LUA_TSTRING ? copy_pairs(copier, table) : copy_items(copier, table);
    copier->levels_left++;
    return copied;
}

bool value_copy(lua_State *L, const struct values *values, int index) {
    const struct limits *limits = &values->limits;
    if (!lua_istable(L, index)) return false;
    size_t bytes = limits->message_bytes < MOST_BYTES ? limits->message_bytes : MOST_BYTES;
    if (bytes > limits->step_bytes / STEP_SHARE) bytes = limits->step_bytes / STEP_SHARE;
    struct copier copier = {.L = L,
                            .values = values,
                            .bytes_left = (int64_t)bytes - HEAD_BYTES,
                            .levels_left =
                                limits->message_levels < MOST_LEVELS ? limits->message_levels : MOST_LEVELS};
    int top = lua_gettop(L);
    lua_pushvalue(L, index);
    if (copy_table(&copier, top + 1)) return true;
    lua_settop(L, top);
    return false;
}
