/* Chance and time, drawn from the step so that they replay. Time is always UTC. */
#include "behaviour/sandbox_parts.h"

#include <limits.h>
#include <math.h>
#include <time.h>

static int math_random(lua_State *L) {
    int arguments = lua_gettop(L);
    if (arguments > 2) sandbox_raise(L, "wrong number of arguments");
    if (arguments == 0) {
        lua_pushnumber(L, (double)(self_random(L) >> 11) * 0x1p-53);
        return 1;
    }
    lua_Integer low = arguments == 2 ? luaL_checkinteger(L, 1) : 1, high = luaL_checkinteger(L, arguments);
    if (arguments == 1 && high == 0) low = LUA_MININTEGER, high = LUA_MAXINTEGER;
    luaL_argcheck(L, low <= high, arguments, "interval is empty");
    uint64_t span = (uint64_t)high - (uint64_t)low, mask = UINT64_MAX >> __builtin_clzll(span | 1), drawn;
    do drawn = self_random(L) & mask;
    while (drawn > span);
    drawn += (uint64_t)low;
    lua_pushinteger(L, (lua_Integer)drawn);
    return 1;
}

/* Every instance has a sequence of its own already, and a seed would have nowhere to be kept. */
static int math_randomseed(lua_State *L) {
    (void)L;
    return 0;
}

void sandbox_fit_math(lua_State *L) {
    luaL_setfuncs(L, (luaL_Reg[]){{"random", math_random}, {"randomseed", math_randomseed}, {NULL, NULL}}, 0);
    sandbox_wrap(L, "max", sandbox_call_bounded);
    sandbox_wrap(L, "min", sandbox_call_bounded);
}

static int os_clock(lua_State *L) {
    lua_pushnumber(L, (double)self_clock_ms(L) / 1000);
    return 1;
}

/* Also takes fractions of a second, which self:now() has. */
static int os_date(lua_State *L) {
    const char *format = luaL_optstring(L, 1, "%c");
    lua_settop(L, 2);
    if (format[0] != '!') {
        lua_pushfstring(L, "!%s", format);
        lua_replace(L, 1);
    }
    if (!lua_isinteger(L, 2)) {
        lua_pushnumber(L, floor(lua_isnil(L, 2) ? (double)self_clock_ms(L) / 1000 : luaL_checknumber(L, 2)));
        lua_replace(L, 2);
    }
    return sandbox_call_stock(L);
}

static int os_difftime(lua_State *L) {
    lua_pushnumber(L, luaL_checknumber(L, 1) - luaL_checknumber(L, 2));
    return 1;
}

enum { REQUIRED = -1, DERIVED = -2 };

static int check_date_field(lua_State *L, const char *name, int fallback) {
    int is_integer, type = lua_getfield(L, 1, name);
    lua_Integer value = lua_tointegerx(L, -1, &is_integer);
    lua_pop(L, 1);
    if (type == LUA_TNIL && fallback != REQUIRED) return fallback;
    if (type == LUA_TNIL) sandbox_raise(L, "field '%s' missing in date table", name);
    if (!is_integer) sandbox_raise(L, "field '%s' is not an integer", name);
    if (value < INT_MIN + 1900 || value > INT_MAX) sandbox_raise(L, "field '%s' is out-of-bound", name);
    return (int)value;
}

static int os_time(lua_State *L) {
    if (lua_isnoneornil(L, 1)) {
        lua_pushinteger(L, (lua_Integer)floor((double)self_clock_ms(L) / 1000));
        return 1;
    }
    luaL_checktype(L, 1, LUA_TTABLE);
    struct tm date = {0};
    const struct {
        const char *name;
        int *value, base, fallback;
    } fields[] = {
        {"year", &date.tm_year, 1900, REQUIRED},
        {"month", &date.tm_mon, 1, REQUIRED},
        {"day", &date.tm_mday, 0, REQUIRED},
        {"hour", &date.tm_hour, 0, 12},
        {"min", &date.tm_min, 0, 0},
        {"sec", &date.tm_sec, 0, 0},
        {"wday", &date.tm_wday, 1, DERIVED},
        {"yday", &date.tm_yday, 1, DERIVED},
    };
    for (size_t i = 0; fields[i].fallback != DERIVED; i++)
        *fields[i].value = check_date_field(L, fields[i].name, fields[i].fallback) - fields[i].base;
    date.tm_wday = -1;
    time_t seconds = timegm(&date);
    if (date.tm_wday < 0) sandbox_raise(L, "time result cannot be represented in this installation");
    /* Lua writes the date back, normalised. Reading a constant or the state should not count as a write. */
    if (!value_open_proxy(L, 1)) {
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            lua_pushinteger(L, (lua_Integer)*fields[i].value + fields[i].base);
            lua_setfield(L, 1, fields[i].name);
        }
        lua_pushboolean(L, false);
        lua_setfield(L, 1, "isdst");
    }
    lua_pushinteger(L, seconds);
    return 1;
}

void sandbox_fit_os(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"clock", os_clock}, {"difftime", os_difftime}, {"time", os_time}, {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_getfield(L, -2, "date");
    lua_setfield(L, -2, "date");
    lua_remove(L, -2);
    sandbox_wrap(L, "date", os_date);
}
