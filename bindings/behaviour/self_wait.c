/* The methods of `self` that end a step. Each yields, and its continuation reads what woke it from the next
 * step. A continuation finds the method's stack as it was. */
#include "behaviour/self.h"

int self_suspend(lua_State *L, struct step *step, enum wait_mode mode, struct when until,
                 lua_KContext context, lua_KFunction go_on) {
    step_wait(step, mode, until);
    step->outcome = STEP_WAITING;
    return lua_yieldk(L, 0, context, go_on);
}

struct step *self_woken(lua_State *L) {
    struct step *step = machine_of(L)->step;
    if (LIKELY(step->in.kind != STEP_RAISE)) return step;
    failure_push(L, step->in.payload);
    lua_error(L);
    __builtin_unreachable();
}

static int after_request(lua_State *L, int status, lua_KContext kind) {
    (void)status;
    const struct step *step = self_woken(L);
    if (UNLIKELY(!(step->in.flags & ENTRY_OK))) {
        failure_push(L, step->in.payload);
        return lua_error(L);
    }
    if (kind != REQUEST_CONVERSE) value_push(L, &machine_of(L)->values, step->in.payload);
    return 1;
}

int self_await_reply(lua_State *L, struct step *step, enum step_request kind, uint64_t id) {
    step_wait_for(step, id);
    return self_suspend(L, step, WAIT_CALL, WHEN_NEVER, kind, after_request);
}

/* It needs no future, unless that is to hold an undo. */
int self_ask(lua_State *L, struct step *step, enum step_request kind) {
    struct promise promise;
    int undo = self_request(L, step, kind, &promise);
    if (undo) future_push(L, &promise, undo);
    if (!undo) step->fiber->called = promise.id;
    if (kind == REQUEST_CONVERSE) lua_pushlstring(L, promise.to.path.data, promise.to.path.size);
    return self_await_reply(L, step, kind, promise.id);
}

static int query(lua_State *L) { return self_ask(L, self_waiting(L), REQUEST_QUERY); }
static int converse(lua_State *L) { return self_ask(L, self_waiting(L), REQUEST_CONVERSE); }

static int after_sleep(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    self_woken(L);
    return 0;
}

static int sleep_until(lua_State *L) { /* self:sleep(when) */
    struct step *step = self_waiting(L);
    return self_suspend(L, step, WAIT_SLEEP, self_check_when(L, 2, "when"), 0, after_sleep);
}

/* The waits below have what they wait for, and their deadline, in these slots. */
enum { SLOT_SUBJECT = 2, SLOT_DEADLINE };

/* Leaves the deadline in its slot, in case the wait has to be taken up again. */
static struct when check_timeout(lua_State *L, const struct step *step) {
    lua_settop(L, SLOT_DEADLINE);
    if (lua_isnil(L, SLOT_DEADLINE)) return WHEN_NEVER;
    struct when when = self_check_when(L, SLOT_DEADLINE, "timeout");
    lua_pushinteger(L, when.absolute ? when.ms : step->in.now_ms + when.ms);
    lua_replace(L, SLOT_DEADLINE);
    return when;
}

static struct when deadline(lua_State *L) {
    return lua_isnil(L, SLOT_DEADLINE) ? WHEN_NEVER : (struct when){lua_tointeger(L, SLOT_DEADLINE), true};
}

static int after_condition(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    struct step *step = self_woken(L);
    struct barrier *barrier = &machine_of(L)->barrier;
    lua_pushvalue(L, SLOT_SUBJECT);
    barrier->read_only = "a predicate";
    int raised = lua_pcall(L, 0, 1, 0);
    barrier->read_only = NULL;
    if (raised) return lua_error(L);
    bool holds = lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (!holds && step->in.kind != STEP_TIMEOUT)
        return self_suspend(L, step, WAIT_CONDITION, deadline(L), 0, after_condition);
    lua_pushboolean(L, holds);
    return 1;
}

static int wait_until(lua_State *L) { /* self:wait(predicate, timeout) */
    struct step *step = self_waiting(L);
    self_check_function(L, SLOT_SUBJECT, "a predicate");
    return self_suspend(L, step, WAIT_CONDITION, check_timeout(L, step), 0, after_condition);
}

/* Makes a future of the path on top, if it is one. */
static void make_future(lua_State *L, struct step *step) {
    if (future_test(L, -1)) return;
    struct request request = {.kind = REQUEST_AWAIT,
                              .to = self_check_address(L, -1),
                              .name = NO_BYTES,
                              .payload = NO_BYTES,
                              .timeout_ms = -1};
    struct promise promise;
    struct error error;
    guard_charge(L, SELF_EFFECT_BYTES);
    if (step_request(step, &request, &promise, &error)) value_raise_error(L, &error);
    future_push(L, &promise, 0);
    lua_replace(L, -2);
}

/* The subject is one future, or a plain list of them. */
static lua_Integer count_futures(lua_State *L) {
    return lua_istable(L, SLOT_SUBJECT) ? (lua_Integer)lua_rawlen(L, SLOT_SUBJECT) : 1;
}

static const struct promised *push_future(lua_State *L, lua_Integer position) {
    if (lua_istable(L, SLOT_SUBJECT)) {
        lua_rawgeti(L, SLOT_SUBJECT, position);
    } else {
        lua_pushvalue(L, SLOT_SUBJECT);
    }
    return lua_touserdata(L, -1);
}

struct standing {
    bool over;
    lua_Integer decisive; /* The one that has ended the wait by itself, or 0. */
};

static struct standing take_stock(lua_State *L, enum wait_mode mode) {
    struct standing standing = {.over = mode != WAIT_ANY};
    uint64_t earliest = UINT64_MAX;
    for (lua_Integer i = 1, count = count_futures(L); i <= count; i++) {
        const struct promised *future = push_future(L, i);
        lua_pop(L, 1);
        standing.over &= future->done;
        bool decides = future->done && (mode == WAIT_ANY || (mode == WAIT_ALL && !future->ok));
        if (!decides || future->order >= earliest) continue;
        earliest = future->order;
        standing.decisive = i;
    }
    standing.over |= standing.decisive != 0;
    return standing;
}

static int return_value(lua_State *L, lua_Integer position) {
    const struct promised *future = push_future(L, position);
    future_push_value(L, -1);
    return future->ok ? 1 : lua_error(L);
}

static int return_list(lua_State *L, enum wait_mode mode) {
    lua_Integer count = count_futures(L);
    lua_createtable(L, (int)count, 0);
    value_set_mark(L, &machine_of(L)->values, -1, MARK_LIST);
    int list = lua_gettop(L);
    for (lua_Integer i = 1; i <= count; i++, lua_settop(L, list)) {
        const struct promised *future = push_future(L, i);
        if (mode == WAIT_SETTLE) lua_createtable(L, 0, 2);
        future_push_value(L, list + 1);
        if (mode == WAIT_SETTLE) {
            lua_setfield(L, -2, future->ok ? "value" : "error");
            lua_pushboolean(L, future->ok);
            lua_setfield(L, -2, "ok");
        }
        lua_rawseti(L, list, i);
    }
    return 1;
}

static int after_futures(lua_State *L, int status, lua_KContext context);

static int await_futures(lua_State *L, struct step *step, enum wait_mode mode, struct when until) {
    for (lua_Integer i = 1, count = take_stock(L, mode).over ? 0 : count_futures(L); i <= count; i++) {
        const struct promised *future = push_future(L, i);
        lua_pop(L, 1);
        if (!future->done) step_wait_for(step, future->id);
    }
    return self_suspend(L, step, mode, until, mode, after_futures);
}

static int after_futures(lua_State *L, int status, lua_KContext context) {
    (void)status;
    struct step *step = self_woken(L);
    enum wait_mode mode = (enum wait_mode)context;
    struct standing standing = take_stock(L, mode);
    if (!standing.over && step->in.kind == STEP_TIMEOUT)
        value_raise(L, STEMMA_TIMEOUT, "the wait has timed out");
    if (!standing.over) return await_futures(L, step, mode, deadline(L));
    if (!lua_istable(L, SLOT_SUBJECT)) return return_value(L, 1);
    if (!standing.decisive) return return_list(L, mode);
    return_value(L, standing.decisive);
    lua_pushinteger(L, standing.decisive);
    lua_insert(L, -2);
    return 2;
}

static int await(lua_State *L) { /* self:await(x, timeout) */
    struct step *step = self_waiting(L);
    struct when until = check_timeout(L, step);
    lua_pushvalue(L, SLOT_SUBJECT);
    make_future(L, step);
    lua_replace(L, SLOT_SUBJECT);
    return await_futures(L, step, WAIT_ALL, until);
}

static lua_Integer check_list(lua_State *L, int index, const char *what) {
    if (!lua_istable(L, index)) library_raise_type(L, index, what, "a list");
    lua_Integer count = luaL_len(L, index);
    if (count > INT32_MAX) value_raise(L, STEMMA_LIMIT, "%s is too long", what);
    return count > 0 ? count : 0;
}

static int await_list(lua_State *L, enum wait_mode mode) {
    struct step *step = self_waiting(L);
    struct when until = check_timeout(L, step);
    lua_Integer count = check_list(L, SLOT_SUBJECT, "what to wait for");
    if (count == 0 && mode == WAIT_ANY)
        value_raise(L, STEMMA_BAD_VALUE, "any of an empty list would wait for ever");
    lua_createtable(L, (int)count, 0);
    for (lua_Integer i = 1; i <= count; i++) {
        lua_geti(L, SLOT_SUBJECT, i);
        make_future(L, step);
        lua_rawseti(L, -2, i);
    }
    lua_replace(L, SLOT_SUBJECT);
    return await_futures(L, step, mode, until);
}

static int all(lua_State *L) { return await_list(L, WAIT_ALL); }
static int any(lua_State *L) { return await_list(L, WAIT_ANY); }
static int settle(lua_State *L) { return await_list(L, WAIT_SETTLE); }

/* `map` gathers its futures as the subject, and ends as `all` does. Until then it waits for any of those that
 * are unfinished, and tells the core only of the new ones, so that its time does not grow with the limit. */
enum { SLOT_ITEMS = SLOT_DEADLINE + 1, SLOT_MAKER, SLOT_MAPPING, SLOT_UNFINISHED };

struct mapping {
    lua_Integer count, limit, started, unfinished;
    lua_Integer known;   /* The core's wait is for those up to here. */
    uint64_t known_step; /* But not once another step has begun. */
    bool failed;
};

static void note_finished(lua_State *L, struct mapping *mapping, lua_Integer id) {
    lua_rawgeti(L, SLOT_UNFINISHED, id);
    const struct promised *future = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (!future || !future->done) return;
    mapping->failed |= !future->ok;
    mapping->unfinished--;
    lua_pushnil(L);
    lua_rawseti(L, SLOT_UNFINISHED, id);
}

static void catch_up(lua_State *L, struct mapping *mapping, const struct step *step) {
    if (mapping->known_step == step->in.number) return;
    for (lua_pushnil(L); lua_next(L, SLOT_UNFINISHED); lua_pop(L, 1))
        note_finished(L, mapping, lua_tointeger(L, -2));
    mapping->known = 0;
    mapping->known_step = step->in.number;
}

static void add_made(lua_State *L, struct mapping *mapping) {
    const struct promised *future = future_test(L, -1);
    if (!future) library_raise_type(L, lua_gettop(L), "what the function of map returns", "a future");
    lua_Integer id = (lua_Integer)future->id;
    mapping->unfinished += lua_rawgeti(L, SLOT_UNFINISHED, id) == LUA_TNIL;
    lua_copy(L, -2, -1);
    lua_rawseti(L, SLOT_UNFINISHED, id);
    lua_rawseti(L, SLOT_SUBJECT, mapping->started);
    note_finished(L, mapping, id);
}

static void name_unfinished(lua_State *L, struct mapping *mapping, struct step *step) {
    if (mapping->known) step_wait_on(step);
    for (lua_Integer i = mapping->known + 1; mapping->known && i <= mapping->started; i++, lua_pop(L, 1)) {
        const struct promised *future = push_future(L, i);
        if (!future->done) step_wait_for(step, future->id);
    }
    if (!mapping->known)
        for (lua_pushnil(L); lua_next(L, SLOT_UNFINISHED); lua_pop(L, 1))
            step_wait_for(step, (uint64_t)lua_tointeger(L, -2));
    mapping->known = mapping->started;
}

enum map_stage { MAP_BEGUN, MAP_MADE, MAP_WOKEN };

static int map_on(lua_State *L, int status, lua_KContext stage) {
    (void)status;
    struct mapping *mapping = lua_touserdata(L, SLOT_MAPPING);
    struct step *step = stage == MAP_WOKEN ? self_woken(L) : machine_of(L)->step;
    if (stage == MAP_WOKEN && step->in.kind == STEP_REPLY) {
        note_finished(L, mapping, (lua_Integer)step->in.ref);
        mapping->known_step = step->in.number; /* Any other that had finished would have woken it. */
    }
    for (bool made = stage == MAP_MADE;; made = true) {
        if (made) add_made(L, mapping);
        catch_up(L, mapping, step);
        if (mapping->failed || mapping->started == mapping->count)
            return await_futures(L, step, WAIT_ALL, WHEN_NEVER);
        if (mapping->unfinished >= mapping->limit) break;
        lua_pushvalue(L, SLOT_MAKER);
        lua_geti(L, SLOT_ITEMS, ++mapping->started);
        lua_pushinteger(L, mapping->started);
        lua_callk(L, 2, 1, MAP_MADE, map_on);
    }
    name_unfinished(L, mapping, step);
    return self_suspend(L, step, WAIT_ANY, WHEN_NEVER, MAP_WOKEN, map_on);
}

static int map(lua_State *L) { /* self:map(list, fn, limit) */
    struct step *step = self_waiting(L);
    struct mapping mapping = {
        .count = check_list(L, 2, "what to map"), .limit = LUA_MAXINTEGER, .known_step = step->in.number};
    self_check_function(L, 3, "the function of map");
    if (!lua_isnoneornil(L, 4)) mapping.limit = lua_type(L, 4) == LUA_TNUMBER ? lua_tointeger(L, 4) : 0;
    if (mapping.limit < 1)
        value_raise(L, STEMMA_BAD_VALUE, "the limit of map must be a whole number, from 1");
    lua_settop(L, 3);
    lua_newtable(L);
    lua_pushnil(L);
    lua_rotate(L, SLOT_SUBJECT, 2);
    *(struct mapping *)lua_newuserdatauv(L, sizeof mapping, 0) = mapping;
    lua_newtable(L);
    return map_on(L, LUA_OK, MAP_BEGUN);
}

const luaL_Reg self_wait_methods[] = {
    {"call", self_call},  {"query", query}, {"converse", converse}, {"sleep", sleep_until},
    {"wait", wait_until}, {"await", await}, {"all", all},           {"any", any},
    {"settle", settle},   {"map", map},     {NULL, NULL},
};
