#include "controls.h"

#include "base/pack.h"
#include "behaviour/value.h"
#include "database.h"
#include "host/handle.h"
#include "server.h"
#include "trace.h"

static struct server *servers[MOST_NODES + 1];

static int64_t check_us(lua_State *L, int index) { return (int64_t)(luaL_checknumber(L, index) * SECOND); }

static unsigned check_node(lua_State *L) {
    lua_Integer number = luaL_checkinteger(L, 1);
    luaL_argcheck(L, number >= 1 && number <= MOST_NODES, 1, "no such node");
    return (unsigned)number;
}

static struct server *check_server(lua_State *L) {
    static struct server never_started = {.host.dead = true};
    return servers[check_node(L)] ? servers[check_node(L)] : &never_started;
}

static int on_error(lua_State *L) { sim_fail("%s", luaL_tolstring(L, 1, NULL)); }

void controls_call(lua_State *L, int arguments, int results) {
    int handler = lua_gettop(L) - arguments;
    lua_pushcfunction(L, on_error);
    lua_insert(L, handler);
    lua_pcall(L, arguments, results, handler);
    lua_remove(L, handler);
}

static void *run_thread(void *L) {
    controls_call(L, 0, 0);
    return NULL;
}

static int spawn(lua_State *L) { /* sim.spawn(function) */
    lua_State *thread = lua_newthread(L);
    luaL_ref(L, LUA_REGISTRYINDEX);
    lua_xmove(L, thread, 1);
    sim_spawn(sim_host(), run_thread, thread);
    return 0;
}

static int sleep_for(lua_State *L) { /* sim.sleep(duration) */
    sim_sleep(check_us(L, 1));
    return 0;
}

static int now(lua_State *L) { /* sim.now(), since the run began */
    lua_pushnumber(L, (double)sim_now_us() / SECOND);
    return 1;
}

static int note(lua_State *L) { /* sim.note(text) */
    trace(NO_BYTES, "%s", luaL_checkstring(L, 1));
    return 0;
}

static int logs(lua_State *L) { /* sim.logs() */
    struct buffer list = {0};
    pack_array(&list, server_log_count);
    buffer_add(&list, buffer_bytes(&server_logs));
    value_push(L, values_of(L), buffer_bytes(&list));
    buffer_free(&list);
    return 1;
}

static int set_up(lua_State *L) { /* sim.set_up(shared, latency, plant) */
    static const char *const plants[] = {"", "early-answer", "open-cut", "no-fence", NULL};
    setup.shared = lua_toboolean(L, 1);
    setup.latency_us = check_us(L, 2);
    setup.plant = (enum plant)luaL_checkoption(L, 3, "", plants);
    return 0;
}

static int start(lua_State *L) { /* sim.start(node, settings) */
    struct settings settings = SETTINGS_DEFAULT;
    struct handle packer = {0};
    struct error error;
    if (settings_read(&settings, handle_pack(L, &packer, 2, "settings"), &error))
        value_raise_error(L, &error);
    buffer_free(&packer.arguments);
    int64_t skew_us = check_server(L)->host.skew_us;
    (servers[check_node(L)] = server_start(check_node(L), &settings))->host.skew_us = skew_us;
    return 0;
}

static int status(lua_State *L) { /* sim.status(node) */
    const struct server *server = check_server(L);
    lua_pushstring(L, server->host.dead ? "down" : server->listens && !server->stops ? "up" : "changing");
    return 1;
}

static int stop(lua_State *L) { /* sim.stop(node) */
    server_stop(check_server(L));
    return 0;
}

static int kill_node(lua_State *L) { /* sim.kill(node) */
    sim_kill(&check_server(L)->host);
    return 0;
}

static int freeze(lua_State *L) { /* sim.freeze(node, duration) */
    check_server(L)->host.frozen_until_us = sim_now_us() + check_us(L, 2);
    return 0;
}

static int cut(lua_State *L) { /* sim.cut(node, duration), off from the database */
    setup.lines[check_node(L)].cut_until_us = sim_now_us() + check_us(L, 2);
    return 0;
}

static int skew(lua_State *L) { /* sim.skew(node, ahead); node 0 is the database */
    *(luaL_checkinteger(L, 1) ? &check_server(L)->host.skew_us : &setup.skew_us) = check_us(L, 2);
    return 0;
}

static int doom(lua_State *L) { /* sim.doom(node, what) */
    static const char *const dooms[] = {"",           "crash before",  "crash after", "fail before",
                                        "fail after", "freeze before", NULL};
    setup.lines[check_node(L)].doom = (enum doom)luaL_checkoption(L, 2, "", dooms);
    return 0;
}

static int garble(lua_State *L) { /* sim.garble(node, flag) */
    setup.lines[check_node(L)].garbled = lua_toboolean(L, 2);
    return 0;
}

struct client {
    struct handle handle;
    struct endpoint endpoint;
    struct server *server;
    char key[32];
};

static bool perform(struct endpoint *endpoint, const struct operation *operation, struct bytes arguments,
                    struct buffer *out) {
    struct client *client = CONTAINER_OF(endpoint, struct client, endpoint);
    return server_perform(client->server, operation, bytes_of(client->key), arguments, out);
}

static void hang_up(struct endpoint *endpoint) { (void)endpoint; }

static int connect_to(lua_State *L) { /* sim.connect(node, idempotency key) has the operations as methods. */
    const char *key = luaL_optstring(L, 2, "");
    struct client *client = handle_push(L, "client", sizeof *client, NULL);
    client->endpoint = (struct endpoint){.perform = perform, .close = hang_up};
    client->handle.endpoint = &client->endpoint;
    client->server = check_server(L);
    snprintf(client->key, sizeof client->key, "%s", key);
    return 1;
}

void controls_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"spawn", spawn},        {"sleep", sleep_for}, {"now", now},
                                         {"note", note},          {"logs", logs},       {"set_up", set_up},
                                         {"start", start},        {"status", status},   {"stop", stop},
                                         {"kill", kill_node},     {"freeze", freeze},   {"cut", cut},
                                         {"skew", skew},          {"doom", doom},       {"garble", garble},
                                         {"connect", connect_to}, {NULL, NULL}};
    values_open(L, lua_newuserdatauv(L, sizeof(struct values), 0), &LIMITS_DEFAULT);
    luaL_ref(L, LUA_REGISTRYINDEX);
    luaL_newlib(L, functions);
    lua_setglobal(L, "sim");
}
