/* Lua values to and from MessagePack, and errors as tables. Serves scripts and hosts alike, so it works in
 * any Lua state. Any of these may raise. */
#ifndef STEMMA_BEHAVIOUR_VALUE_H
#define STEMMA_BEHAVIOUR_VALUE_H

#include <lua.h>

#include "base/error.h"
#include "base/limits.h"

/* The metatables that the runtime puts on users' tables. Scripts see none of them. */
enum mark {
    MARK_NONE,  /* No metatable, or the one by which state_order.h hears of new keys. */
    MARK_LIST,  /* Goes out as [] when empty. Every decoded array has it. */
    MARK_ERROR, /* `tostring` reads it. */
    MARK_BUG,   /* The same, for the runtime's own `bad_value` and `limit`. */
    MARK_STATE, /* A proxy in durable state, whose backing has the mark that it had; see state.h. */
    MARK_OTHER, /* A user's, or that of a frozen table. */
};

/* One for each Lua state, which it lives as long as. */
struct values {
    struct limits limits;
    struct {
        const void *pointer;
        int reference;
    } marks[MARK_OTHER];
    struct buffer *scratch; /* Owned by the Lua state, so that a raise loses nothing; see value_parts.h. */
    void (*foresee)(lua_State *L, int64_t bytes); /* If given, raises unless that much more may be taken. */
};

/* Fills `values` in and makes the marks, that of MARK_STATE as an empty table. */
void values_open(lua_State *L, struct values *values, const struct limits *limits);
struct values *values_of(lua_State *L);
enum mark value_mark(lua_State *L, const struct values *values, int index);
void value_set_mark(lua_State *L, const struct values *values, int index, enum mark mark);

/* A proxy, of state or of a frozen table, holds just its backing table, raw, under this address. */
extern const char value_proxy_key;
/* If the table is a proxy, pushes its backing. */
static inline bool value_open_proxy(lua_State *L, int index) {
    if (lua_rawgetp(L, index, &value_proxy_key) != LUA_TNIL) return true;
    lua_pop(L, 1);
    return false;
}

/* Appends the value, reading through proxies. Raises `bad_value` or `limit` with the key path, which starts
 * with `what`, and is the same whatever order `next` goes in. If `hash` is given it folds the value into it,
 * also regardless of that order. `stemma.null`, a NULL light userdata, is nil. */
void value_pack(lua_State *L, const struct values *values, int index, const char *what, struct buffer *out,
                uint64_t *hash);
/* Pushes one value; nil for no bytes. A nil inside an array or map is `stemma.null`. */
void value_push(lua_State *L, const struct values *values, struct bytes packed);
/* Pushes what packing the table and pushing that would. False, with nothing pushed, for any other value, and
 * for a table that is large, unusual or unfit. */
bool value_copy(lua_State *L, const struct values *values, int index);
/* Appends any value at all, for people. What cannot be packed (a cycle, a function, past 64 levels or
 * 32 MiB) becomes a string that says so. */
void value_show(lua_State *L, const struct values *values, int index, struct buffer *out);

/* Raise {code, message}, with "file:line: " of the nearest script's frame before the message. `bad_value`
 * and `limit` get MARK_BUG, the others MARK_ERROR. The format is printf's. */
_Noreturn void value_raise_error(lua_State *L, const struct error *error);
__attribute__((format(printf, 3, 4))) _Noreturn void value_raise(lua_State *L, enum error_code code,
                                                                 const char *format, ...);
/* Pushes that "file:line: ", or "" if no script is running. */
void value_push_where(lua_State *L);

/* Pushes what scripts and hosts share of `stemma`: path, list, null, json and time. */
void library_push(lua_State *L);
/* Seconds or text; Unix seconds or ISO 8601 text. `what` names the argument in a `bad_value`. */
int64_t library_check_duration(lua_State *L, int index, const char *what);
int64_t library_check_time(lua_State *L, int index, const char *what);

#endif
