/* An order is a sorted list of the keys that its table once had, and a heap of those added since. A key that
 * is removed stays in both until it comes to the front. */
#include "behaviour/state_order.h"

#include "behaviour/sandbox_order.h"
#include "behaviour/value_parts.h"

enum { SORTED = 1, ADDED, STACK_SLOTS = 12 }; /* The first two are its user values. */

struct order {
    lua_Integer count;   /* Of the sorted keys, signed. */
    lua_Integer front;   /* The first of them that may still be there. */
    lua_Integer added;   /* The size of the heap. */
    lua_Integer changes; /* Keys added and removed since the sort. */
};

/* An order, and where its parts are on the stack. */
struct view {
    lua_State *L;
    struct order *order;
    int backing, sorted, added;
};

/* Pushes what is known of the backing: nil, true after one walk, or its order. */
static int push_known(lua_State *L, int backing) {
    value_need_stack(L, STACK_SLOTS);
    lua_rawgeti(L, LUA_REGISTRYINDEX, machine_of(L)->barrier.orders);
    lua_pushvalue(L, backing);
    int type = lua_rawget(L, -2);
    lua_replace(L, -2);
    return type;
}

static void set_known(lua_State *L, int backing) { /* Takes it off the top. */
    lua_rawgeti(L, LUA_REGISTRYINDEX, machine_of(L)->barrier.orders);
    lua_pushvalue(L, backing);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 2);
}

static void forget(lua_State *L, int backing) {
    lua_pushnil(L);
    set_known(L, backing);
}

/* Pushes three values if it succeeds. */
static bool view_open(lua_State *L, int backing, struct view *view) {
    if (!machine_of(L)->barrier.orders) return false;
    if (push_known(L, backing) != LUA_TUSERDATA) {
        lua_pop(L, 1);
        return false;
    }
    int top = lua_gettop(L);
    *view = (struct view){L, lua_touserdata(L, top), backing, top + 1, top + 2};
    lua_getiuservalue(L, top, SORTED);
    lua_getiuservalue(L, top, ADDED);
    return true;
}

/* Leaves the top value in place of the view. */
static void view_close(const struct view *view) {
    lua_copy(view->L, -1, view->sorted - 1);
    lua_settop(view->L, view->sorted - 1);
}

static void keep(lua_State *L, int backing, lua_Integer count) { /* The sorted keys are on top, and stay. */
    *(struct order *)lua_newuserdatauv(L, sizeof(struct order), 2) = (struct order){count, .front = 1};
    lua_pushvalue(L, -2);
    lua_setiuservalue(L, -2, SORTED);
    lua_newtable(L);
    lua_setiuservalue(L, -2, ADDED);
    set_known(L, backing);
}

static bool is_less(lua_State *L, int a_list, lua_Integer a_at, int b_list, lua_Integer b_at) {
    struct order_item a, b;
    lua_rawgeti(L, a_list, a_at);
    lua_rawgeti(L, b_list, b_at);
    order_read(L, -2, &a);
    order_read(L, -1, &b);
    lua_pop(L, 2);
    return order_less(&a, &b);
}

static void swap(const struct view *view, lua_Integer a, lua_Integer b) {
    lua_rawgeti(view->L, view->added, a);
    lua_rawgeti(view->L, view->added, b);
    lua_rawseti(view->L, view->added, a);
    lua_rawseti(view->L, view->added, b);
}

static bool heap_less(const struct view *view, lua_Integer a, lua_Integer b) {
    return is_less(view->L, view->added, a, view->added, b);
}

static void heap_add(const struct view *view) {                /* Takes the key off the top. */
    lua_rawseti(view->L, view->added, view->order->added + 1); /* First: it may run out of memory. */
    for (lua_Integer at = ++view->order->added; at > 1 && heap_less(view, at, at / 2); at /= 2)
        swap(view, at, at / 2);
}

static void heap_drop_least(const struct view *view) {
    swap(view, 1, view->order->added);
    lua_Integer size = --view->order->added;
    for (lua_Integer at = 1, child; (child = 2 * at) <= size; at = child) {
        child += child < size && heap_less(view, child + 1, child);
        if (!heap_less(view, child, at)) break;
        swap(view, at, child);
    }
}

/* Whether the next key in order, there or not, is the heap's. */
static bool heap_leads(const struct view *view) {
    const struct order *order = view->order;
    return order->added && (order->front > llabs(order->count) ||
                            is_less(view->L, view->added, 1, view->sorted, order->front));
}

static void pass(const struct view *view, bool in_heap) {
    if (in_heap) heap_drop_least(view);
    if (!in_heap) view->order->front++;
}

/* Pushes the least key that is there, or nil, and says whether it is the heap's. */
static bool push_least(const struct view *view) {
    lua_State *L = view->L;
    for (uint64_t turn = 0;; turn++) {
        guard_pace(L, turn);
        bool in_heap = heap_leads(view);
        if (lua_rawgeti(L, in_heap ? view->added : view->sorted, in_heap ? 1 : view->order->front) ==
            LUA_TNIL)
            return false;
        lua_pushvalue(L, -1);
        bool is_there = lua_rawget(L, view->backing) != LUA_TNIL;
        lua_pop(L, is_there ? 1 : 2);
        if (is_there) return in_heap;
        pass(view, in_heap);
    }
}

/* Pushes a new list, since loops may be walking the old one. This uses the order up, and it may raise. */
static lua_Integer push_merged(const struct view *view) {
    lua_State *L = view->L;
    forget(L, view->backing);
    lua_createtable(L, (int)(llabs(view->order->count) + 1 - view->order->front + view->order->added), 0);
    lua_pushnil(L);
    int last = lua_gettop(L), merged = last - 1;
    lua_Integer count = 0;
    bool is_list = true;
    for (bool in_heap; in_heap = push_least(view), !lua_isnil(L, -1); pass(view, in_heap)) {
        if (lua_rawequal(L, -1, last)) { /* It was removed and added again. */
            lua_pop(L, 1);
            continue;
        }
        guard_pace(L, (uint64_t)count++);
        is_list = is_list && lua_isinteger(L, -1) && lua_tointeger(L, -1) == count;
        lua_copy(L, -1, last);
        lua_rawseti(L, merged, count);
    }
    lua_settop(L, merged);
    return is_list ? count : -count;
}

bool state_order_is_watched(lua_State *L, int index) {
    if (!lua_getmetatable(L, index)) return false;
    bool is_watched = lua_topointer(L, -1) == machine_of(L)->values.marks[MARK_NONE].pointer;
    lua_pop(L, 1);
    return is_watched;
}

static int watched_newindex(lua_State *L) {
    struct order_item key;
    order_read(L, 2, &key);
    if (lua_isnil(L, 2)) luaL_error(L, "table index is nil"); /* As Lua says it, with the script's line. */
    if (key.kind == ORDER_NONE && lua_type(L, 2) == LUA_TNUMBER) luaL_error(L, "table index is NaN");
    if (key.kind == ORDER_NONE) forget(L, 1);
    state_order_write(L, &machine_of(L)->barrier, 1);
    if (push_known(L, 1) != LUA_TUSERDATA) value_set_mark(L, &machine_of(L)->values, 1, MARK_NONE);
    return 0;
}

static void watch(lua_State *L, int table) {
    struct values *values = &machine_of(L)->values;
    if (!values->marks[MARK_NONE].pointer) {
        lua_createtable(L, 0, 1);
        lua_pushcfunction(L, watched_newindex);
        lua_setfield(L, -2, "__newindex");
        const void *pointer = lua_topointer(L, -1);
        values->marks[MARK_NONE].reference = luaL_ref(L, LUA_REGISTRYINDEX);
        values->marks[MARK_NONE].pointer = pointer;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, values->marks[MARK_NONE].reference);
    lua_setmetatable(L, table);
}

void state_order_want(lua_State *L, int backing, bool is_plain) {
    struct barrier *barrier = &machine_of(L)->barrier;
    if (!barrier->orders) {
        sandbox_push_weak(L, "k");
        barrier->orders = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    int top = lua_gettop(L);
    if (push_known(L, backing) == LUA_TNIL) {
        lua_pushboolean(L, true);
        set_known(L, backing);
    } else {
        keep(L, backing, sandbox_push_signed_keys(L, backing));
        if (is_plain) watch(L, backing);
    }
    lua_settop(L, top);
}

bool state_order_push_first(lua_State *L, int backing) {
    struct view view;
    if (!view_open(L, backing, &view)) return false;
    push_least(&view);
    view_close(&view);
    return true;
}

bool state_order_push_keys(lua_State *L, int backing, lua_Integer *count) {
    struct view view;
    if (!view_open(L, backing, &view)) return false;
    if (view.order->changes || state_order_is_watched(L, backing)) {
        *count = push_merged(&view);
        keep(L, backing, *count);
    } else {
        *count = view.order->count;
        lua_pushvalue(L, view.sorted);
    }
    view_close(&view);
    return true;
}

void state_order_note(lua_State *L, int backing) {
    int value = lua_gettop(L), key = value - 1, is_whole = false;
    struct view view;
    if (!view_open(L, backing, &view)) return;
    lua_pushvalue(L, key);
    bool was_there = lua_rawget(L, backing) != LUA_TNIL, stays = !lua_isnil(L, value);
    /* After so many changes a new sort is paid for, and nobody may ever ask for one. */
    if (was_there != stays && ++view.order->changes > llabs(view.order->count) + STATE_ORDER_FEW_KEYS) {
        forget(L, backing);
    } else if (stays && !was_there) {
        lua_Integer whole = lua_type(L, key) == LUA_TNUMBER ? lua_tointegerx(L, key, &is_whole) : 0;
        if (is_whole) lua_pushinteger(L, whole); /* As the table does with 2.0. */
        if (!is_whole) lua_pushvalue(L, key);
        heap_add(&view);
    }
    lua_settop(L, value);
}
