/* The parts of `self` for queues and topics. */
#include "behaviour/self.h"
#include "broker/broker.h"
#include "broker/selector.h"

/* Onto the stack, where it lasts while the scratch buffer serves the payload. */
static struct bytes push_options(lua_State *L, const struct post_options *options) {
    struct buffer *packed = value_scratch(&machine_of(L)->values, 0);
    built_in_pack_options(packed, options, 0);
    lua_pushlstring(L, packed->data, packed->size);
    return value_string(L, -1);
}

struct bytes self_check_put_options(lua_State *L, struct step *step, int options) {
    struct post_options put = {.headers = NO_BYTES, .selector = NO_BYTES};
    struct error error;
    if (lua_getfield(L, options, "ttl") != LUA_TNIL) {
        put.ttl_ms = library_check_duration(L, lua_gettop(L), "ttl");
        if (put.ttl_ms == 0) put.ttl_ms = 1; /* 0 is none at all. */
    }
    if (lua_getfield(L, options, "headers") != LUA_TNIL) {
        put.headers = self_check_value(L, step, lua_gettop(L), "headers");
        if (broker_check_headers(&put.headers, &error)) value_raise_error(L, &error);
    }
    return put.ttl_ms || put.headers.size ? push_options(L, &put) : NO_BYTES;
}

static void read_subscription(lua_State *L, int options, struct post_options *subscription) {
    if (lua_getfield(L, options, "selector") != LUA_TNIL) {
        struct selector *selector;
        struct error error;
        subscription->selector = library_check_text(L, lua_gettop(L), "selector");
        if (selector_compile(subscription->selector, &selector, &error)) value_raise_error(L, &error);
        selector_free(selector);
    }
    subscription->prefetch = (uint32_t)self_check_count(L, options, "prefetch", 1, 0);
}

static int subscribe(lua_State *L) { /* self:subscribe(path, options) */
    struct step *step = self_waiting(L);
    struct request request = {.kind = REQUEST_SUBSCRIBE,
                              .to = self_check_address(L, 2),
                              .name = NO_BYTES,
                              .payload = NO_BYTES,
                              .timeout_ms = -1};
    struct post_options subscription = {.headers = NO_BYTES, .selector = NO_BYTES};
    if (self_check_options(L, 3, "subscribe", (const char *[]){"selector", "prefetch", NULL}))
        read_subscription(L, 3, &subscription);
    request.options = push_options(L, &subscription);
    struct promise promise;
    struct error error;
    if (step_request(step, &request, &promise, &error)) value_raise_error(L, &error);
    return self_await_reply(L, step, request.kind, promise.id);
}

static int unsubscribe(lua_State *L) { /* self:unsubscribe(path) */
    struct step *step = self_acting(L, "unsubscribe");
    struct error error;
    guard_charge(L, SELF_EFFECT_BYTES);
    if (step_control(step, CONTROL_UNSUBSCRIBE, self_check_address(L, 2), &error))
        value_raise_error(L, &error);
    return 0;
}

void self_push_message(lua_State *L, const struct step *step) {
    struct bytes packed = step->in.label.size ? step->in.label : buffer_bytes(&step->fiber->label);
    if (packed.size == 0) {
        lua_pushnil(L);
        return;
    }
    struct label label = built_in_read_label(packed);
    lua_createtable(L, 0, 4);
    lua_pushinteger(L, (lua_Integer)label.id);
    lua_setfield(L, -2, "id");
    lua_pushinteger(L, label.attempt);
    lua_setfield(L, -2, "attempt");
    lua_pushlstring(L, label.source.data, label.source.size);
    lua_setfield(L, -2, "source");
    if (label.headers.size) value_push(L, &machine_of(L)->values, label.headers);
    if (!label.headers.size) lua_newtable(L);
    lua_setfield(L, -2, "headers");
}

const luaL_Reg self_queue_methods[] = {{"subscribe", subscribe}, {"unsubscribe", unsubscribe}, {NULL, NULL}};
