/* Coroutines that the guard can follow. To a script, the runtime's own looks like Lua's main thread. */
#include "behaviour/sandbox_parts.h"

/* What coroutine.running gives in place of the root. It never runs. */
#define STAND_IN lua_upvalueindex(1)

enum standing { RUNNING, SUSPENDED, NORMAL, DEAD };
static const char *const standing_names[] = {"running", "suspended", "normal", "dead"};

static bool is_root(lua_State *L) { return L == machine_of(L)->root; }

static enum standing standing_of(lua_State *L, lua_State *coroutine) {
    lua_Debug frame;
    int status = lua_status(coroutine);
    if (coroutine == L) return RUNNING;
    if (status != LUA_OK) return status == LUA_YIELD ? SUSPENDED : DEAD;
    if (lua_getstack(coroutine, 0, &frame)) return NORMAL;
    return lua_gettop(coroutine) ? SUSPENDED : DEAD;
}

/* Argument 1. */
static lua_State *check_coroutine(lua_State *L) {
    luaL_argexpected(L, lua_isthread(L, 1), 1, "coroutine");
    return lua_rawequal(L, 1, STAND_IN) ? machine_of(L)->root : lua_tothread(L, 1);
}

static void check_unspoiled(lua_State *L, lua_State *coroutine) {
    if (LIKELY(!guard_is_spoiled(coroutine))) return;
    guard_check(L);
    sandbox_refuse_shared(L, "coroutine");
}

/* Hands the top values over. Pushes what comes back and returns its count, or an error and returns -1. */
static int resume(lua_State *L, lua_State *coroutine, int arguments) {
    check_unspoiled(L, coroutine);
    enum standing standing = standing_of(L, coroutine);
    if (standing != SUSPENDED) {
        lua_pushfstring(L, "cannot resume %s coroutine", standing == DEAD ? "dead" : "non-suspended");
        return -1;
    }
    if (!lua_checkstack(coroutine, arguments)) {
        lua_pushliteral(L, "too many arguments to resume");
        return -1;
    }
    lua_xmove(L, coroutine, arguments);
    int results, status = guard_resume(L, coroutine, arguments, &results);
    if (status != LUA_OK && status != LUA_YIELD) {
        lua_xmove(coroutine, L, 1);
        return -1;
    }
    if (!lua_checkstack(L, results + 1)) {
        lua_pop(coroutine, results);
        lua_pushliteral(L, "too many results to resume");
        return -1;
    }
    lua_xmove(coroutine, L, results);
    return results;
}

static int coroutine_resume(lua_State *L) {
    lua_State *coroutine = check_coroutine(L);
    int results = resume(L, coroutine, lua_gettop(L) - 1), count = 1 + (results < 0 ? 1 : results);
    lua_pushboolean(L, results >= 0);
    lua_insert(L, -count);
    return count;
}

/* Runs the pending __close handlers. If that ends in an error, pushes it. */
static bool close_coroutine(lua_State *L, lua_State *coroutine) {
    if (guard_reset(L, coroutine) == LUA_OK) return true;
    lua_xmove(coroutine, L, 1);
    return false;
}

static int call_wrapped(lua_State *L) { /* Upvalues: the cursor's mark, and the coroutine. */
    sandbox_check_cursor(L, "coroutine");
    lua_State *coroutine = lua_tothread(L, lua_upvalueindex(2));
    int results = resume(L, coroutine, lua_gettop(L));
    if (results >= 0) return results;
    if (lua_status(coroutine) > LUA_YIELD) close_coroutine(L, coroutine);
    if (lua_type(L, -1) == LUA_TSTRING) {
        luaL_where(L, 1);
        lua_insert(L, -2);
        lua_concat(L, 2);
    }
    return lua_error(L);
}

static int coroutine_wrap(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushlightuserdata(L, (void *)&sandbox_cursor_key);
    lua_State *coroutine = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, coroutine, 1);
    lua_pushcclosure(L, call_wrapped, 2);
    return 1;
}

static int coroutine_close(lua_State *L) {
    lua_State *coroutine = check_coroutine(L);
    check_unspoiled(L, coroutine);
    enum standing standing = standing_of(L, coroutine);
    if (standing == RUNNING || standing == NORMAL)
        sandbox_raise(L, "cannot close a %s coroutine", standing_names[standing]);
    lua_settop(L, 1);
    lua_pushboolean(L, close_coroutine(L, coroutine));
    lua_insert(L, 2);
    return lua_gettop(L) - 1;
}

static int coroutine_status(lua_State *L) {
    lua_pushstring(L, standing_names[standing_of(L, check_coroutine(L))]);
    return 1;
}

static int coroutine_running(lua_State *L) {
    if (is_root(L)) lua_pushvalue(L, STAND_IN);
    if (!is_root(L)) lua_pushthread(L);
    lua_pushboolean(L, is_root(L));
    return 2;
}

static int coroutine_isyieldable(lua_State *L) {
    lua_State *coroutine = lua_isnone(L, 1) ? L : check_coroutine(L);
    lua_pushboolean(L, !is_root(coroutine) && lua_isyieldable(coroutine));
    return 1;
}

static int coroutine_yield(lua_State *L) {
    if (is_root(L)) sandbox_raise(L, "attempt to yield from outside a coroutine");
    return lua_yield(L, lua_gettop(L));
}

void sandbox_fit_coroutine(lua_State *L) {
    static const luaL_Reg functions[] = {{"close", coroutine_close},   {"isyieldable", coroutine_isyieldable},
                                         {"resume", coroutine_resume}, {"running", coroutine_running},
                                         {"status", coroutine_status}, {"wrap", coroutine_wrap},
                                         {"yield", coroutine_yield},   {NULL, NULL}};
    lua_newthread(L);
    luaL_setfuncs(L, functions, 1);
}
