/* The Lua module `stemma.native`, on which `stemma`, `stemma.testing` and `stemma.client` stand. */
#ifndef STEMMA_HOST_NATIVE_H
#define STEMMA_HOST_NATIVE_H

#include <lua.h>

__attribute__((visibility("default"))) int luaopen_stemma_native(lua_State *L);

#endif
