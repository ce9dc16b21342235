/* The slow walk that explains an error. It goes in key order, so that a replay raises the same error, to
 * any depth, and through each table once. */
#include <glib.h>
#include <stdio.h>

#include "base/tree.h"
#include "behaviour/value_parts.h"

enum { HEIGHT_OPEN = 0 }; /* In place of the height of a table that the walk is inside. */

struct frame {
    size_t pending_base; /* The pending keys above this size are its own. */
    lua_Integer height;
};

struct trace {
    lua_State *L;
    const struct values *values;
    enum value_use use;
    const void *target; /* If set, the walk looks for this table and not for faults. */
    const char *what;
    int heights, open;      /* Stack indices: each table's height; the open tables, by depth. */
    struct buffer *pending; /* Keys that are still to be followed, the next one last. */
    struct buffer *frames,
        *way; /* One frame for each open table, and the keys that lead to the value in hand. */
    bool too_deep;
    struct error error;
};

msgpack_object value_key(lua_State *L, int index) {
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) return tree_of_text(value_string(L, index));
    if (type == LUA_TBOOLEAN)
        return (msgpack_object){.type = MSGPACK_OBJECT_BOOLEAN, .via.boolean = lua_toboolean(L, index)};
    if (lua_isinteger(L, index)) return tree_of_integer(lua_tointeger(L, index));
    return (msgpack_object){.type = MSGPACK_OBJECT_FLOAT64, .via.f64 = lua_tonumber(L, index)};
}

static void push_key(lua_State *L, const msgpack_object *key) {
    switch (key->type) {
    case MSGPACK_OBJECT_STR: lua_pushlstring(L, key->via.str.ptr, key->via.str.size); break;
    case MSGPACK_OBJECT_BOOLEAN: lua_pushboolean(L, key->via.boolean); break;
    case MSGPACK_OBJECT_FLOAT64: lua_pushnumber(L, key->via.f64); break;
    default: lua_pushinteger(L, key->via.i64);
    }
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Integers, floats, strings, booleans. */
static int key_rank(const msgpack_object *key) {
    if (tree_is_integer(key)) return 0;
    return key->type == MSGPACK_OBJECT_FLOAT64 ? 1 : key->type == MSGPACK_OBJECT_STR ? 2 : 3;
}

static int keys_descending(const void *first, const void *second) {
    const msgpack_object *a = second, *b = first;
    if (key_rank(a) != key_rank(b)) return key_rank(a) - key_rank(b);
    switch (a->type) {
    case MSGPACK_OBJECT_STR: return bytes_compare(tree_text(a), tree_text(b));
    case MSGPACK_OBJECT_BOOLEAN: return ORDER(a->via.boolean, b->via.boolean);
    case MSGPACK_OBJECT_FLOAT64: return ORDER(a->via.f64, b->via.f64);
    default: return ORDER(a->via.i64, b->via.i64);
    }
}

static lua_Integer depth_of(const struct trace *trace) {
    return (lua_Integer)(trace->frames->size / sizeof(struct frame));
}

static struct frame *innermost(const struct trace *trace) {
    return (struct frame *)(void *)trace->frames->data + depth_of(trace) - 1;
}

static struct quote path_of(const struct trace *trace) {
    return quote_key_path(trace->what, (const void *)trace->way->data,
                          trace->way->size / sizeof(msgpack_object));
}

/* Returns true, for "found". */
static bool refuse(struct trace *trace, const char *verb, const char *thing) {
    error_set(&trace->error, STEMMA_BAD_VALUE, "%s %s %s, which %s", path_of(trace).text, verb, thing,
              trace->use == VALUE_IN_STATE ? "the state cannot hold" : "cannot be sent or encoded");
    return true;
}

/* Notes that the value in hand has this many levels. Depth is the fault only if there is no other, since a
 * long cycle looks deep at first. */
static void note_height(struct trace *trace, lua_Integer height) {
    unsigned max_levels = trace->values->limits.message_levels;
    if (depth_of(trace) && innermost(trace)->height <= height) innermost(trace)->height = height + 1;
    if (trace->use == VALUE_IN_STATE || trace->too_deep || depth_of(trace) + height <= max_levels) return;
    trace->too_deep = true;
    error_set(&trace->error, STEMMA_LIMIT, "%s is nested more than %u levels deep, at %s", trace->what,
              max_levels, path_of(trace).text);
}

/* Queues those keys of the table on top that lead to anything but a scalar. True if a key is unfit. */
static bool queue_keys(struct trace *trace) {
    lua_State *L = trace->L;
    size_t base = trace->pending->size;
    int unfit_type = LUA_NUMTYPES;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        int key_type = lua_type(L, -2);
        if (!value_is_key_type(key_type)) {
            unfit_type = MIN(unfit_type, key_type);
        } else if (!value_is_scalar(L, -1, lua_type(L, -1))) {
            msgpack_object key = value_key(L, -2);
            buffer_append(trace->pending, &key, sizeof key);
        }
    }
    size_t count = (trace->pending->size - base) / sizeof(msgpack_object);
    if (count > 1) qsort(trace->pending->data + base, count, sizeof(msgpack_object), keys_descending);
    if (unfit_type == LUA_NUMTYPES || trace->target) return false;
    return refuse(trace, "has a key that is a", lua_typename(L, unfit_type));
}

static bool enter(struct trace *trace) {
    lua_State *L = trace->L;
    note_height(trace, 1);
    struct frame frame = {trace->pending->size, 1};
    buffer_append(trace->frames, &frame, sizeof frame);
    lua_pushvalue(L, -1);
    lua_rawseti(L, trace->open, depth_of(trace));
    lua_pushvalue(L, -1);
    lua_pushinteger(L, HEIGHT_OPEN);
    lua_rawset(L, trace->heights);
    return queue_keys(trace);
}

static void leave(struct trace *trace) {
    lua_Integer height = innermost(trace)->height;
    lua_rawgeti(trace->L, trace->open, depth_of(trace));
    lua_pushinteger(trace->L, height);
    lua_rawset(trace->L, trace->heights);
    trace->frames->size -= sizeof(struct frame);
    note_height(trace, height);
}

/* Looks at the value on top, and enters it if it is a new table. True if it is what the walk is for. */
static bool visit(struct trace *trace) {
    lua_State *L = trace->L;
    int type = lua_type(L, -1);
    if (value_is_scalar(L, -1, type)) return false;
    if (type != LUA_TTABLE) return !trace->target && refuse(trace, "is", value_describe(L, -1).text);
    if (trace->target && lua_topointer(L, -1) == trace->target) return true;
    if (!trace->target && trace->use == VALUE_IN_STATE && value_mark(L, trace->values, -1) == MARK_STATE)
        return false;
    if (value_unwrap(L, trace->values) >= MARK_STATE) {
        struct quote kind = value_describe(L, -1);
        return !trace->target &&
               refuse(trace, "is",
                      strcmp(kind.text, "a table") != 0 ? kind.text : "a table with a metatable");
    }
    lua_pushvalue(L, -1);
    bool is_new = lua_rawget(L, trace->heights) == LUA_TNIL;
    lua_Integer height = lua_tointeger(L, -1);
    lua_pop(L, 1);
    if (is_new) return enter(trace);
    if (height == HEIGHT_OPEN && trace->use == VALUE_IN_MESSAGE) return refuse(trace, "makes", "a cycle");
    note_height(trace, height);
    return false;
}

static bool walk(struct trace *trace, int root) {
    lua_State *L = trace->L;
    int top = lua_gettop(L);
    root = lua_absindex(L, root);
    value_need_stack(L, 10);
    lua_newtable(L);
    lua_newtable(L);
    trace->heights = top + 1;
    trace->open = top + 2;
    trace->pending = value_scratch(trace->values, 0);
    trace->frames = value_scratch(trace->values, 1);
    trace->way = value_scratch(trace->values, 2);
    lua_pushvalue(L, root);
    bool found = visit(trace);
    while (!found && depth_of(trace)) {
        lua_settop(L, trace->open);
        trace->way->size = (size_t)(depth_of(trace) - 1) * sizeof(msgpack_object);
        if (trace->pending->size == innermost(trace)->pending_base) {
            leave(trace);
            continue;
        }
        trace->pending->size -= sizeof(msgpack_object);
        const msgpack_object *key = (const void *)(trace->pending->data + trace->pending->size);
        buffer_append(trace->way, key, sizeof *key);
        lua_rawgeti(L, trace->open, depth_of(trace));
        push_key(L, key);
        lua_rawget(L, -2);
        found = visit(trace);
    }
    lua_settop(L, top);
    return found;
}

void value_raise_unfit(lua_State *L, const struct values *values, int index, const char *what,
                       enum value_use use) {
    struct trace trace = {.L = L, .values = values, .use = use, .what = what};
    if (!walk(&trace, index) && !trace.too_deep)
        error_set(&trace.error, STEMMA_LIMIT, "%s is larger than the limit of %zu bytes", what,
                  values->limits.message_bytes);
    value_raise_error(L, &trace.error);
}

bool value_locate(lua_State *L, const struct values *values, int root, int target, const char *what,
                  struct quote *path) {
    struct trace trace = {
        .L = L, .values = values, .use = VALUE_IN_STATE, .target = lua_topointer(L, target), .what = what};
    if (!walk(&trace, root)) return false;
    *path = path_of(&trace);
    return true;
}
