/* What the files of the `stemma` library share. value.h declares what others call. */
#ifndef STEMMA_BEHAVIOUR_LIBRARY_H
#define STEMMA_BEHAVIOUR_LIBRARY_H

#include "behaviour/value_parts.h"

/* Each pushes its table of functions. */
void library_push_json(lua_State *L);
void library_push_time(lua_State *L);

/* What stemma.secret gives: a name and a format, but never the value. */
struct secret {
    size_t name_size, format_size;
    char text[];
};
int library_secret(lua_State *L);
/* NULL if the value is none. */
const struct secret *library_test_secret(lua_State *L, int index);

/* `bad_value`: "WHAT must be EXPECTED, not a table". */
_Noreturn void library_raise_type(lua_State *L, int index, const char *what, const char *expected);
struct bytes library_check_text(lua_State *L, int index, const char *what);

static inline int library_return_text(lua_State *L, struct buffer *scratch) {
    lua_pushlstring(L, scratch->data, scratch->size);
    buffer_recycle(scratch);
    return 1;
}

#endif
