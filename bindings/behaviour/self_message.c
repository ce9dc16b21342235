/* The methods of `self` that address others, and do not wait. */
#include "base/hash.h"
#include "behaviour/self.h"

enum { DEFAULT_ATTEMPTS = 3, DEFAULT_BACKOFF_MS = 1000 };

static int send_message(lua_State *L) { /* self:send(to, name, payload, options) */
    struct step *step = self_acting(L, "send");
    struct address to = self_check_address(L, 2);
    struct bytes name = self_check_name(L, 3);
    struct bytes options = NO_BYTES;
    if (UNLIKELY(lua_gettop(L) >= 5) &&
        self_check_options(L, 5, "send", (const char *[]){"headers", "ttl", NULL}))
        options = self_check_put_options(L, step, 5);
    struct bytes payload = self_check_value(L, step, 4, "payload");
    struct error error;
    if (options.size ? step_put(step, to, name, payload, options, &error)
                     : step_send(step, to, name, payload, &error))
        value_raise_error(L, &error);
    return 0;
}

int self_request(lua_State *L, struct step *step, enum step_request kind, struct promise *promise) {
    struct request request = {
        .kind = kind, .to = self_check_address(L, 2), .name = NO_BYTES, .timeout_ms = -1};
    int undo = 0;
    if (kind != REQUEST_CONVERSE) request.name = self_check_name(L, 3);
    if (kind == REQUEST_CALL &&
        self_check_options(L, 5, "a call", (const char *[]){"timeout", "undo", "headers", "ttl", NULL})) {
        request.options = self_check_put_options(L, step, 5);
        if (lua_getfield(L, 5, "timeout") != LUA_TNIL)
            request.timeout_ms = library_check_duration(L, lua_gettop(L), "timeout");
        undo = self_check_undo_option(L, 5);
        request.undoable = undo;
    }
    if (kind == REQUEST_CONVERSE) lua_settop(L, 2);
    request.payload = self_check_value(L, step, 4, "payload");
    struct error error;
    if (step_request(step, &request, promise, &error)) value_raise_error(L, &error);
    return undo;
}

static int request(lua_State *L) { /* self:request(to, name, payload, options) */
    struct promise promise;
    int undo = self_request(L, self_acting(L, "send"), REQUEST_CALL, &promise);
    future_push(L, &promise, undo);
    return 1;
}

static void read_restart(lua_State *L, int options, struct spawn *spawn) {
    lua_getfield(L, options, "restart");
    int restart = lua_gettop(L);
    if (!self_check_options(L, restart, "restart", (const char *[]){"attempts", "backoff", NULL})) return;
    spawn->attempts = (uint32_t)self_check_count(L, restart, "attempts", 0, DEFAULT_ATTEMPTS);
    bool given = lua_getfield(L, restart, "backoff") != LUA_TNIL;
    spawn->backoff_ms = given ? library_check_duration(L, lua_gettop(L), "backoff") : DEFAULT_BACKOFF_MS;
}

static int read_spawn_options(lua_State *L, int options, struct spawn *spawn) {
    static const char *const names[] = {"durable", "escalate", "place", "restart", "undo", "version", NULL};
    if (!self_check_options(L, options, "spawn", names)) return 0;
    spawn->version = (uint64_t)self_check_count(L, options, "version", 1, 0);
    spawn->memory_only = !self_check_flag(L, options, "durable", true);
    spawn->escalates = self_check_flag(L, options, "escalate", false);
    spawn->anywhere = lua_getfield(L, options, "place") != LUA_TNIL;
    if (spawn->anywhere && !bytes_equal(library_check_text(L, lua_gettop(L), "place"), BYTES("anywhere")))
        value_raise(L, STEMMA_BAD_VALUE, "place must be \"anywhere\", or be left out");
    read_restart(L, options, spawn);
    return self_check_undo_option(L, options);
}

static int spawn(lua_State *L) { /* self:spawn(what, input, options) */
    struct step *step = self_acting(L, "spawn");
    struct spawn spawn = {.what = library_check_text(L, 2, "what to spawn")};
    int undo = read_spawn_options(L, 4, &spawn);
    spawn.undoable = undo;
    spawn.as_written = step->fiber->missing && step->fiber->missing == hash_bytes(spawn.what);
    spawn.input = self_check_value(L, step, 3, "input");
    struct promise promise;
    struct error error;
    if (step_spawn(step, &spawn, &promise, &error)) value_raise_error(L, &error);
    future_push(L, &promise, undo);
    return 1;
}

static int control(lua_State *L, enum step_control kind, const char *verb) {
    struct step *step = self_acting(L, verb);
    struct error error;
    guard_charge(L, SELF_EFFECT_BYTES);
    if (step_control(step, kind, self_check_address(L, 2), &error)) value_raise_error(L, &error);
    return 0;
}

static int suspend(lua_State *L) { return control(L, CONTROL_SUSPEND, "suspend"); }
static int resume(lua_State *L) { return control(L, CONTROL_RESUME, "resume"); }
static int cancel(lua_State *L) { return control(L, CONTROL_CANCEL, "cancel"); }
static int terminate(lua_State *L) { return control(L, CONTROL_TERMINATE, "terminate"); }
static int hangup(lua_State *L) { return control(L, CONTROL_HANGUP, "hang up"); }

const luaL_Reg self_message_methods[] = {
    {"send", send_message},   {"request", request}, {"spawn", spawn},
    {"suspend", suspend},     {"resume", resume},   {"cancel", cancel},
    {"terminate", terminate}, {"hangup", hangup},   {NULL, NULL},
};
