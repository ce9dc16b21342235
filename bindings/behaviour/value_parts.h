/* What the files behind value.h and state.h share. */
#ifndef STEMMA_BEHAVIOUR_VALUE_PARTS_H
#define STEMMA_BEHAVIOUR_VALUE_PARTS_H

#include <lauxlib.h>

#include "base/quote.h"
#include "behaviour/value.h"

enum { VALUE_SCRATCH_COUNT = 3 };
/* What Lua takes for a table, for an item of its array part, and for a pair of its hash part. */
enum { VALUE_TABLE_BYTES = 56, VALUE_ITEM_BYTES = 16, VALUE_PAIR_BYTES = 24 };

/* An empty buffer, for one C function at a time that calls no script meanwhile. */
static inline struct buffer *value_scratch(const struct values *values, unsigned which) {
    buffer_recycle(&values->scratch[which]);
    return &values->scratch[which];
}

static inline void value_need_stack(lua_State *L, int slots) { luaL_checkstack(L, slots, "walking a value"); }

static inline struct bytes value_string(lua_State *L, int index) {
    struct bytes string;
    string.data = lua_tolstring(L, index, &string.size);
    return string;
}

static inline bool value_is_key_type(int type) {
    return type == LUA_TSTRING || type == LUA_TNUMBER || type == LUA_TBOOLEAN;
}

/* Whether this is a value, and no table. */
static inline bool value_is_scalar(lua_State *L, int index, int type) {
    return value_is_key_type(type) || type == LUA_TNIL ||
           (type == LUA_TLIGHTUSERDATA && !lua_touserdata(L, index));
}

/* Replaces a proxy on top by its backing, and gives the mark of the table that is then on top. */
static inline enum mark value_unwrap(lua_State *L, const struct values *values) {
    enum mark mark = value_mark(L, values, -1);
    if (mark < MARK_STATE || !value_open_proxy(L, -1)) return mark;
    lua_replace(L, -2);
    return value_mark(L, values, -1);
}

/* n if the keys of the table on top are exactly 1..n, else 0. */
lua_Integer value_array_length(lua_State *L);
/* Appends a scalar, with no regard to limits. False if it is none. */
bool value_pack_scalar(lua_State *L, int index, int type, struct buffer *out);
/* A map whose head is one byte, as most are, until value_close_map learns its size. That returns how far
 * the pairs had to move. */
static inline size_t value_open_map(struct buffer *out) {
    buffer_reserve(out, 1);
    return out->size++;
}
size_t value_close_map(struct buffer *out, size_t head, size_t count);

struct value_reader {
    lua_State *L;
    const struct values *values;
    /* If given, pushes what an extension stands for, or returns false. */
    bool (*resolve)(struct value_reader *reader, struct bytes extension);
    size_t tables; /* Made so far. */
};
/* Pushes the value at the front of `input` and takes it off. Returns NULL, or what is wrong: "is cut short".
 */
const char *value_read(struct value_reader *reader, struct bytes *input);

/* value_push for what is small, usual and not empty. Otherwise false, with nothing pushed. */
bool value_push_quickly(lua_State *L, const struct values *values, struct bytes packed);

/* A boolean, number or string, whose bytes stay Lua's. */
msgpack_object value_key(lua_State *L, int index);
/* For a message: "a function", "nil". */
struct quote value_describe(lua_State *L, int index);

enum value_use { VALUE_IN_MESSAGE, VALUE_IN_STATE };
/* For a value that a quick walk has found unfit: raises its first fault in key order, which unlike the one
 * that the walk met is the same in every run. A message with no other fault is too large. */
_Noreturn void value_raise_unfit(lua_State *L, const struct values *values, int index, const char *what,
                                 enum value_use use);
/* Finds the first key path, in key order, from the table at `root` to that at `target`. */
bool value_locate(lua_State *L, const struct values *values, int root, int target, const char *what,
                  struct quote *path);

/* The __tostring of errors. */
int value_error_tostring(lua_State *L);

#endif
