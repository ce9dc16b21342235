#include "host/native.h"

#include "behaviour/value.h"
#include "host/client.h"
#include "host/kit.h"

int luaopen_stemma_native(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"new_node", kit_new}, {"allows", kit_allows}, {"connect", client_connect}, {NULL, NULL}};
    if (!values_of(L)) { /* Busted loads a module anew for each spec file, in the same state. */
        values_open(L, lua_newuserdatauv(L, sizeof(struct values), 0), &LIMITS_DEFAULT);
        luaL_ref(L, LUA_REGISTRYINDEX);
    }
    luaL_newlib(L, functions);
    library_push(L);
    lua_setfield(L, -2, "library");
    return 1;
}
