/* An endpoint as a Lua object, with a method for each operation: positional arguments, then a table of
 * options. Any of these may raise. */
#ifndef STEMMA_HOST_HANDLE_H
#define STEMMA_HOST_HANDLE_H

#include <lauxlib.h>

#include "host/endpoint.h"

/* The first member of its userdata. It owns the buffers, so that a raise loses nothing. */
struct handle {
    struct endpoint *endpoint; /* NULL until opened, and once closed. */
    bool is_busy;              /* In the middle of an operation, which has called a function of the user's. */
    struct buffer arguments, answer;
};

/* Pushes a zeroed userdata of `size` bytes. Those of one `type` share `methods`, the operations and `close`.
 */
void *handle_push(lua_State *L, const char *type, size_t size, const luaL_Reg *methods);
/* The open handle that a method is called on. */
void *handle_check(lua_State *L, const char *type);

/* Packs the value at `index` as the handle's only arguments. */
struct bytes handle_pack(lua_State *L, struct handle *handle, int index, const char *what);

#endif
