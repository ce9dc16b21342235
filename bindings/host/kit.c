#include "host/kit.h"

#include "api/answer.h"
#include "behaviour/value.h"

static struct local *check_local(lua_State *L) { return &((struct kit *)handle_check(L, KIT))->local; }

static int kit_now(lua_State *L) { /* node:now() */
    struct kit *kit = luaL_testudata(L, 1, KIT);
    lua_pushnumber(L, (double)local_now_ms(kit && kit->handle.is_busy ? &kit->local : check_local(L)) / 1000);
    return 1;
}

static int kit_advance(lua_State *L) { /* node:advance(when) */
    struct local *local = check_local(L);
    int64_t now_ms = local_now_ms(local);
    int64_t time_ms = lua_istable(L, 2) && lua_getfield(L, 2, "at") != LUA_TNIL
                          ? library_check_time(L, lua_gettop(L), "at")
                          : now_ms + library_check_duration(L, 2, "the duration of advance");
    if (time_ms < now_ms) value_raise(L, STEMMA_BAD_VALUE, "that time has passed; only set_time goes back");
    struct error error;
    if (local_run_until(local, time_ms, &error)) value_raise_error(L, &error);
    return 0;
}

static int kit_set_time(lua_State *L) { /* node:set_time(time) */
    struct local *local = check_local(L);
    int64_t time_ms = library_check_time(L, 2, "the time of set_time");
    struct error error;
    if (local_set_clock(local, time_ms, &error)) value_raise_error(L, &error);
    return 0;
}

static int kit_crash(lua_State *L) { /* node:crash() */
    node_crash(check_local(L)->node);
    return 0;
}

static int kit_restart(lua_State *L) { /* node:restart(options) */
    struct kit *kit = handle_check(L, KIT);
    lua_settop(L, 2);
    struct tree options;
    struct error error;
    if (tree_parse(&options, handle_pack(L, &kit->handle, 2, "options"), ANSWER_LEVELS, &error))
        value_raise_error(L, &error);
    int rc = local_restart(&kit->local, &options.root, &error);
    tree_free(&options);
    if (rc) value_raise_error(L, &error);
    return 0;
}

struct kit *kit_push(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"now", kit_now},     {"advance", kit_advance}, {"set_time", kit_set_time},
        {"crash", kit_crash}, {"restart", kit_restart}, {"answer_http", kit_answer_http},
        {NULL, NULL}};
    return handle_push(L, KIT, sizeof(struct kit), methods);
}

int kit_open(struct kit *kit, const struct settings *settings, struct listener listener,
             struct error *error) {
    int rc = local_open(&kit->local, settings, listener, error);
    if (rc == 0) kit->handle.endpoint = &kit->local.endpoint;
    return rc;
}

int kit_new(lua_State *L) {
    lua_settop(L, 1);
    struct kit *kit = kit_push(L);
    struct settings settings = SETTINGS_DEFAULT;
    settings.virtual_time = true;
    settings.workers = 1; /* With more, the order of unrelated steps differs from run to run. */
    struct error error;
    if (settings_read(&settings, handle_pack(L, &kit->handle, 1, "settings"), &error) ||
        kit_open(kit, &settings, (struct listener){0}, &error))
        value_raise_error(L, &error);
    if (local_start_settling(&kit->local, &error)) value_raise_error(L, &error);
    return 1;
}
