/* stemma.secret. It is no table, so that data from outside can never pass for one. */
#include <glib.h>

#include "behaviour/library.h"

static const char SECRET[] = "secret";

const struct secret *library_test_secret(lua_State *L, int index) { return luaL_testudata(L, index, SECRET); }

static bool is_name(struct bytes name) {
    for (size_t i = 0; i < name.size; i++)
        if (!g_ascii_isalnum(name.data[i]) && name.data[i] != '_') return false;
    return name.size && name.size <= LIMITS_NAME_BYTES;
}

int library_secret(lua_State *L) { /* stemma.secret(name, format) */
    struct bytes name = library_check_text(L, 1, "a secret's name");
    struct bytes format = lua_isnoneornil(L, 2) ? BYTES("%s") : library_check_text(L, 2, "a secret's format");
    if (!is_name(name))
        value_raise(L, STEMMA_BAD_VALUE, "%s is no secret's name, which has letters, digits and _",
                    quote_text(name).text);
    if (!memmem(format.data, format.size, "%s", 2))
        value_raise(L, STEMMA_BAD_VALUE, "a secret's format needs %%s where the value goes");
    struct secret *secret = lua_newuserdatauv(L, sizeof *secret + name.size + format.size, 0);
    *secret = (struct secret){name.size, format.size};
    memcpy(secret->text, name.data, name.size);
    memcpy(secret->text + name.size, format.data, format.size);
    if (luaL_newmetatable(L, SECRET))
        luaL_setfuncs(L, (const luaL_Reg[]){{"__metatable", NULL}, {NULL, NULL}}, 0);
    lua_setmetatable(L, -2);
    return 1;
}
