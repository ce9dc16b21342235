#include "host/handle.h"

#include "base/pack.h"
#include "behaviour/value_parts.h"

/* The node knows its own limits, and checks them. These are only what can be packed at all. */
static void pack_any(lua_State *L, int index, const char *what, struct buffer *out) {
    struct values values = *values_of(L);
    values.limits.message_bytes = 1 << 30;
    values.limits.message_levels = LIMITS_MAX_LEVELS;
    value_pack(L, &values, index, what, out, NULL);
}

struct bytes handle_pack(lua_State *L, struct handle *handle, int index, const char *what) {
    buffer_recycle(&handle->arguments);
    pack_any(L, index, what, &handle->arguments);
    return buffer_bytes(&handle->arguments);
}

static size_t pack_options(lua_State *L, int index, const struct operation *operation, struct buffer *out) {
    if (!lua_istable(L, index))
        value_raise(L, STEMMA_BAD_VALUE, "%s: expected a table of options, got %s", operation->name,
                    value_describe(L, index).text);
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), count++) {
        int value = lua_gettop(L), key = value - 1;
        pack_any(L, key, "an option's name", out);
        pack_any(L, value, lua_type(L, key) == LUA_TSTRING ? lua_tostring(L, key) : "an option", out);
    }
    return count;
}

/* So that `list { status = "stalled" }` needs no nil for the path that it leaves out. */
static bool is_options(lua_State *L, int index, const struct parameter *parameter) {
    return parameter->place == PLACE_OPTIONAL && parameter->type != ARG_VALUE && lua_istable(L, index);
}

/* Packs an operation's arguments, which start at `first` on the stack, as a map by name. */
static struct bytes handle_pack_arguments(lua_State *L, struct handle *handle,
                                          const struct operation *operation, int first) {
    struct buffer *out = &handle->arguments;
    buffer_recycle(out);
    size_t mark = pack_open(out), count = 0;
    int at = first, last = lua_gettop(L);
    while (last >= first && lua_isnil(L, last)) last--;
    const struct parameter *parameter = operation->parameters;
    const struct parameter *end = parameter + operation_parameter_count(operation);
    for (; parameter < end && parameter->place != PLACE_OPTION && at <= last; parameter++, at++) {
        if (is_options(L, at, parameter)) break;
        if (lua_isnil(L, at)) continue;
        pack_text(out, parameter->name);
        pack_any(L, at, parameter->name, out);
        count++;
    }
    if (at < last) value_raise(L, STEMMA_BAD_VALUE, "%s: too many arguments", operation->name);
    if (at == last) count += pack_options(L, at, operation, out);
    pack_close_map(out, mark, count);
    return buffer_bytes(out);
}

/* Pushes the handle's answer, or raises it if it is an error. */
static int handle_return(lua_State *L, struct handle *handle, bool ok) {
    const struct values *values = values_of(L);
    value_push(L, values, buffer_bytes(&handle->answer));
    buffer_recycle(&handle->answer);
    if (ok) return 1;
    if (lua_istable(L, -1)) value_set_mark(L, values, -1, MARK_ERROR);
    return lua_error(L);
}

static struct handle *check_receiver(lua_State *L, const char *type) {
    struct handle *handle = luaL_testudata(L, 1, type);
    if (!handle) value_raise(L, STEMMA_BAD_VALUE, "call the methods of a %s with a colon, not a dot", type);
    return handle;
}

static _Noreturn void refuse_busy(lua_State *L) {
    value_raise(L, STEMMA_REFUSED, "the node is in the middle of an operation, and can only tell the time");
}

void *handle_check(lua_State *L, const char *type) {
    struct handle *handle = check_receiver(L, type);
    if (!handle->endpoint) value_raise(L, STEMMA_UNAVAILABLE, "this %s is closed", type);
    if (handle->is_busy) refuse_busy(L);
    return handle;
}

static int handle_operate(lua_State *L) { /* Its upvalues are the type and the operation's index. */
    struct handle *handle = handle_check(L, lua_tostring(L, lua_upvalueindex(1)));
    const struct operation *operation = &operations[lua_tointeger(L, lua_upvalueindex(2))];
    struct bytes arguments = handle_pack_arguments(L, handle, operation, 2);
    buffer_recycle(&handle->answer);
    return handle_return(L, handle,
                         handle->endpoint->perform(handle->endpoint, operation, arguments, &handle->answer));
}

static int handle_close(lua_State *L) { /* Its upvalue is the type. */
    struct handle *handle = check_receiver(L, lua_tostring(L, lua_upvalueindex(1)));
    if (handle->is_busy) refuse_busy(L);
    if (handle->endpoint) handle->endpoint->close(handle->endpoint);
    handle->endpoint = NULL;
    buffer_free(&handle->arguments);
    buffer_free(&handle->answer);
    return 0;
}

static void fill_metatable(lua_State *L, const char *type, const luaL_Reg *methods) {
    static const luaL_Reg closers[] = {{"__gc", handle_close}, {"__close", handle_close}, {NULL, NULL}};
    lua_pushstring(L, type);
    luaL_setfuncs(L, closers, 1);
    lua_newtable(L);
    for (size_t i = 0; i < operation_count; i++) {
        lua_pushstring(L, type);
        lua_pushinteger(L, (lua_Integer)i);
        lua_pushcclosure(L, handle_operate, 2);
        lua_setfield(L, -2, operations[i].name);
    }
    lua_getfield(L, -2, "__close");
    lua_setfield(L, -2, "close");
    if (methods) luaL_setfuncs(L, methods, 0);
    lua_setfield(L, -2, "__index");
}

void *handle_push(lua_State *L, const char *type, size_t size, const luaL_Reg *methods) {
    void *handle = memset(lua_newuserdatauv(L, size, 1), 0, size);
    if (luaL_newmetatable(L, type)) fill_metatable(L, type, methods);
    lua_setmetatable(L, -2);
    return handle;
}
