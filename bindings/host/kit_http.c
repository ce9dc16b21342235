/* The test kit's side of HTTP calls. */
#include "behaviour/library.h"
#include "effects/http/address.h"
#include "host/kit.h"

struct question {
    struct bytes request;
    struct buffer *response;
};

static int ask(lua_State *L) { /* The function, and a question. */
    const struct question *question = lua_touserdata(L, 2);
    lua_settop(L, 1);
    value_push(L, values_of(L), question->request);
    lua_call(L, 1, 1);
    value_pack(L, values_of(L), 1, "the response", question->response, NULL);
    return 0;
}

static int explain(lua_State *L) {
    if (lua_istable(L, 1) && lua_getfield(L, 1, "message") == LUA_TSTRING) return 1; /* As `assert` raises. */
    luaL_tolstring(L, 1, NULL);
    return 1;
}

static int answer(void *context, struct bytes request, struct buffer *response, struct error *error) {
    struct kit *kit = context;
    lua_State *L = kit->answerer;
    struct question question = {request, response};
    kit->handle.is_busy = true;
    lua_pushcfunction(L, explain);
    lua_pushcfunction(L, ask);
    lua_pushvalue(L, 1);
    lua_pushlightuserdata(L, &question);
    int rc =
        lua_pcall(L, 2, 0, 2) == LUA_OK
            ? 0
            : error_set(error, STEMMA_FAILED, "the function of answer_http raises: %s", lua_tostring(L, -1));
    lua_settop(L, 1);
    kit->handle.is_busy = false;
    return rc;
}

int kit_answer_http(lua_State *L) {
    struct kit *kit = handle_check(L, KIT);
    if (!lua_isfunction(L, 2)) library_raise_type(L, 2, "what answers HTTP calls", "a function");
    if (!kit->local.node->settings.virtual_time)
        value_raise(L, STEMMA_REFUSED, "only a node in virtual time can have its HTTP calls answered");
    lua_settop(L, 2);
    kit->answerer = lua_newthread(L);
    lua_setiuservalue(L, 1, 1);
    lua_xmove(L, kit->answerer, 1);
    kit->local.node->stand_in = (struct stand_in){answer, kit};
    return 0;
}

int kit_allows(lua_State *L) {
    struct settings settings = SETTINGS_DEFAULT;
    struct buffer *packed = value_scratch(values_of(L), 0);
    struct in6_addr address;
    struct error error;
    const char *host = library_check_text(L, 2, "the host").data;
    if (!lua_isinteger(L, 3)) library_raise_type(L, 3, "the port", "a whole number");
    if (!address_parse(library_check_text(L, 4, "the address").data, &address))
        value_raise(L, STEMMA_BAD_VALUE, "the address must be IPv4 or IPv6");
    lua_newtable(L);
    lua_newtable(L);
    lua_pushvalue(L, 1);
    lua_setfield(L, -2, "allow");
    lua_setfield(L, -2, "http");
    value_pack(L, values_of(L), lua_gettop(L), "allow", packed, NULL);
    if (settings_read(&settings, buffer_bytes(packed), &error)) value_raise_error(L, &error);
    int rc = address_judge(&settings.effects, host, (unsigned)lua_tointeger(L, 3), &address, &error);
    lua_pushboolean(L, rc == 0);
    if (rc) lua_pushstring(L, error.message);
    return rc ? 2 : 1;
}
