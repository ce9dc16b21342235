/* stemma.time, and the durations and times that other functions take. */
#include "base/calendar.h"
#include "behaviour/library.h"

enum { MS_PER_SECOND = 1000 };

static _Noreturn void raise_about(lua_State *L, struct error *error, const char *what) {
    error_prefix(error, "%s", what);
    value_raise_error(L, error);
}

int64_t library_check_duration(lua_State *L, int index, const char *what) {
    int type = lua_type(L, index);
    if (type != LUA_TNUMBER && type != LUA_TSTRING)
        library_raise_type(L, index, what, "seconds or text such as \"15m\"");
    int64_t duration_ms;
    struct error error;
    int rc = type == LUA_TNUMBER ? duration_from_seconds(lua_tonumber(L, index), &duration_ms, &error)
                                 : duration_parse(value_string(L, index), &duration_ms, &error);
    if (rc) raise_about(L, &error, what);
    return duration_ms;
}

int64_t library_check_time(lua_State *L, int index, const char *what) {
    int type = lua_type(L, index);
    if (type != LUA_TNUMBER && type != LUA_TSTRING)
        library_raise_type(L, index, what, "Unix seconds or ISO 8601 text");
    int64_t time_ms;
    struct error error;
    int rc = type == LUA_TNUMBER ? calendar_from_seconds(lua_tonumber(L, index), &time_ms, &error)
                                 : calendar_parse(value_string(L, index), &time_ms, &error);
    if (rc) raise_about(L, &error, what);
    return time_ms;
}

/* An integer if it is whole, so that it prints and formats as one. */
static int return_seconds(lua_State *L, int64_t time_ms) {
    if (time_ms % MS_PER_SECOND == 0) {
        lua_pushinteger(L, time_ms / MS_PER_SECOND);
    } else {
        lua_pushnumber(L, (double)time_ms / MS_PER_SECOND);
    }
    return 1;
}

static struct bytes optional_zone(lua_State *L, int index) {
    return lua_isnoneornil(L, index) ? NO_BYTES : library_check_text(L, index, "the zone");
}

static const char *const span_units[] = {"years", "months", "days"};

static bool is_span_unit(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(span_units); i++)
        if (bytes_equal(name, bytes_of(span_units[i]))) return true;
    return false;
}

/* Of several wrong keys in the table on top it names the least, which is the same in every run. */
static void check_span_keys(lua_State *L) {
    struct bytes unknown = {NULL, 0};
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (lua_type(L, -2) != LUA_TSTRING)
            value_raise(L, STEMMA_BAD_VALUE, "stemma.time.add takes its units by name, as in { days = 1 }");
        struct bytes name = value_string(L, -2);
        if (!is_span_unit(name) && (!unknown.data || bytes_compare(name, unknown) < 0)) unknown = name;
    }
    if (unknown.data)
        value_raise(L, STEMMA_BAD_VALUE, "stemma.time.add has no unit %s, only days, months and years",
                    quote_text(unknown).text);
}

static struct calendar_span check_span(lua_State *L, int index) {
    if (!lua_istable(L, index))
        library_raise_type(L, index, "the span of stemma.time.add", "a table such as { days = 1 }");
    lua_pushvalue(L, index);
    value_unwrap(L, values_of(L));
    check_span_keys(L);
    int64_t amounts[COUNT_OF(span_units)];
    for (size_t i = 0; i < COUNT_OF(span_units); i++) {
        lua_pushstring(L, span_units[i]);
        int type = lua_rawget(L, -2), is_whole;
        amounts[i] = lua_tointegerx(L, -1, &is_whole);
        if (type != LUA_TNIL && (type != LUA_TNUMBER || !is_whole))
            value_raise(L, STEMMA_BAD_VALUE, "the %s of stemma.time.add must be a whole number",
                        span_units[i]);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return (struct calendar_span){.years = amounts[0], .months = amounts[1], .days = amounts[2]};
}

static int library_parse(lua_State *L) { /* stemma.time.parse(text) */
    library_check_text(L, 1, "the text of stemma.time.parse");
    return return_seconds(L, library_check_time(L, 1, "stemma.time.parse"));
}

static int library_format(lua_State *L) { /* stemma.time.format(time, zone) */
    int64_t time_ms = library_check_time(L, 1, "the time of stemma.time.format");
    struct bytes zone = optional_zone(L, 2);
    struct buffer *text = value_scratch(values_of(L), 0);
    struct error error;
    if (calendar_format(time_ms, zone, text, &error)) value_raise_error(L, &error);
    return library_return_text(L, text);
}

static int library_add(lua_State *L) { /* stemma.time.add(time, span, zone) */
    int64_t time_ms = library_check_time(L, 1, "the time of stemma.time.add"), sum_ms;
    struct calendar_span span = check_span(L, 2);
    struct error error;
    if (calendar_add(time_ms, span, optional_zone(L, 3), &sum_ms, &error)) value_raise_error(L, &error);
    return return_seconds(L, sum_ms);
}

void library_push_time(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"parse", library_parse}, {"format", library_format}, {"add", library_add}, {NULL, NULL}};
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
}
