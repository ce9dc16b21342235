/* The methods of `self` for monitoring. */
#include <math.h>

#include "base/pack.h"
#include "behaviour/sandbox.h"
#include "behaviour/self.h"
#include "core/monitor/rollup.h"

static bool is_label(lua_State *L, int index) {
    return lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) <= LIMITS_NAME_BYTES;
}

static bool is_figure(lua_State *L, int index) {
    return lua_isinteger(L, index) || (lua_type(L, index) == LUA_TNUMBER && isfinite(lua_tonumber(L, index)));
}

/* Appends the name and value on top, or gives false. Lua is asked as little as can be: steps may all report.
 */
static inline bool pack_reportable(lua_State *L, struct buffer *out) {
    if (lua_type(L, -2) != LUA_TSTRING) return false;
    struct bytes name = value_string(L, -2);
    if (name.size > LIMITS_NAME_BYTES) return false;
    pack_string(out, name);
    if (lua_isinteger(L, -1)) {
        pack_int64(out, lua_tointeger(L, -1));
        return true;
    }
    return (is_figure(L, -1) || is_label(L, -1) || lua_isboolean(L, -1)) &&
           value_pack_scalar(L, -1, lua_type(L, -1), out);
}

/* Names the first in key order, which is the same in every run. */
static _Noreturn void raise_unreportable(lua_State *L, int values) {
    lua_Integer count = sandbox_push_keys(L, values);
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 2)) {
        lua_rawgeti(L, -1, i);
        lua_pushvalue(L, -1);
        lua_rawget(L, values);
        if (pack_reportable(L, &machine_of(L)->scratch)) continue;
        msgpack_object key = value_key(L, -2);
        value_raise(L, STEMMA_BAD_VALUE,
                    "%s cannot be reported: names are text, and values are finite numbers, booleans or text, "
                    "of up to %d bytes",
                    quote_key_path("report", &key, 1).text, LIMITS_NAME_BYTES);
    }
    value_raise(L, STEMMA_LIMIT, "a report has more than %d values", ROLLUP_REPORT_NAMES);
}

static int report(lua_State *L) { /* self:report(values) */
    struct step *step = self_acting(L, "report");
    struct buffer *out = &machine_of(L)->scratch;
    if (!lua_istable(L, 2)) library_raise_type(L, 2, "a report", "a table");
    if (lua_getmetatable(L, 2) && value_open_proxy(L, 2)) lua_replace(L, 2);
    out->size = 0;
    size_t head = value_open_map(out), count = 0;
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) {
        if (UNLIKELY(++count > ROLLUP_REPORT_NAMES || !pack_reportable(L, out))) raise_unreportable(L, 2);
    }
    value_close_map(out, head, count);
    step_report(step, buffer_bytes(out));
    return 0;
}

static int count(lua_State *L) { /* self:count(name, n) */
    struct step *step = self_acting(L, "count");
    struct buffer *out = &machine_of(L)->scratch;
    struct bytes name = library_check_text(L, 2, "a count's name");
    if (!is_label(L, 2))
        value_raise(L, STEMMA_LIMIT, "a count's name is longer than %d bytes", LIMITS_NAME_BYTES);
    if (!lua_isnoneornil(L, 3) && !is_figure(L, 3))
        library_raise_type(L, 3, "what to count", "a finite number");
    out->size = 0;
    pack_map(out, 1);
    pack_string(out, name);
    if (lua_isnoneornil(L, 3)) {
        pack_int64(out, 1);
    } else {
        value_pack_scalar(L, 3, LUA_TNUMBER, out);
    }
    guard_charge(L, out->size + SELF_EFFECT_BYTES);
    step_count(step, buffer_bytes(out));
    return 0;
}

static int emit(lua_State *L) { /* self:emit(name, payload) */
    struct step *step = self_acting(L, "emit");
    struct bytes name = self_check_name(L, 2);
    step_emit(step, name, self_check_value(L, step, 3, "payload"));
    return 0;
}

static int ask(lua_State *L, struct step *step, struct request *request) {
    struct promise promise;
    struct error error;
    request->name = request->payload = NO_BYTES;
    if (step_request(step, request, &promise, &error)) value_raise_error(L, &error);
    return self_await_reply(L, step, request->kind, promise.id);
}

static int summary(lua_State *L) { /* self:summary(path) */
    struct step *step = self_waiting(L);
    struct address to = lua_isnoneornil(L, 2) ? (struct address){step->path, 0} : self_check_address(L, 2);
    return ask(L, step, &(struct request){.kind = REQUEST_SUMMARY, .to = to, .timeout_ms = -1});
}

static int observe(lua_State *L) { /* self:observe(path, options) */
    struct step *step = self_waiting(L);
    struct request request = {.kind = REQUEST_OBSERVE, .to = self_check_address(L, 2), .timeout_ms = -1};
    if (self_check_options(L, 3, "observe", (const char *[]){"summary", NULL}) &&
        lua_getfield(L, 3, "summary") != LUA_TNIL)
        request.timeout_ms = library_check_duration(L, lua_gettop(L), "summary");
    return ask(L, step, &request);
}

const luaL_Reg self_monitor_methods[] = {
    {"report", report},   {"count", count},     {"emit", emit},
    {"summary", summary}, {"observe", observe}, {NULL, NULL},
};
