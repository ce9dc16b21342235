/* `self` and its fields, and where each kind of method may be called. */
#include "base/path.h"
#include "behaviour/bytecode.h"
#include "behaviour/sandbox.h"
#include "behaviour/self.h"

static const luaL_Reg *const method_groups[] = {self_message_methods, self_life_methods, self_wait_methods,
                                                self_monitor_methods, self_http_methods, self_sql_methods,
                                                self_queue_methods};

static bool is_built_in(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(method_groups); i++)
        for (const luaL_Reg *method = method_groups[i]; method->name; method++)
            if (bytes_equal(bytes_of(method->name), name)) return true;
    return false;
}

bool self_is_reserved(const char *name) {
    /* The contract's other built-ins are kept free too, so that a script that deploys now always will. */
    static const char *const others[] = {"state", "path", "id", "parent", "version", "sender", "message"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (!strcmp(others[i], name)) return true;
    return is_built_in(bytes_of(name));
}

/* No built-in method does more with its `self` than to recognise it. */
int self_choose(lua_State *L, struct program *program) {
    int function = lua_gettop(L), selves = function + 1;
    push_reference(L, program->selves);
    lua_pushvalue(L, function);
    lua_rawget(L, selves);
    int self = (int)lua_tointeger(L, -1);
    if (UNLIKELY(!self)) {
        lua_copy(L, function, -1);
        bool only_reads =
            lua_isfunction(L, -1) && !lua_iscfunction(L, -1) && bytecode_only_reads_self(L, is_built_in);
        self = only_reads ? program->fields : program->self;
        lua_pushinteger(L, self);
        lua_rawset(L, selves);
    }
    lua_settop(L, function);
    return self;
}

struct step *self_step(lua_State *L) {
    struct step *step = machine_of(L)->step;
    const void *self = lua_topointer(L, 1);
    if (UNLIKELY(self != step->program->fields_pointer && self != step->program->self_pointer))
        value_raise(L, STEMMA_BAD_VALUE, "a method of self takes a colon, as in self:sleep(1)");
    return step;
}

struct step *self_acting(lua_State *L, const char *verb) {
    const char *running = machine_of(L)->barrier.read_only;
    if (UNLIKELY(running)) sandbox_raise(L, "%s cannot %s", running, verb);
    return self_step(L);
}

struct step *self_waiting(lua_State *L) {
    struct step *step = self_acting(L, "wait");
    enum step_kind role = step->fiber->role;
    if (UNLIKELY(role == STEP_INIT)) sandbox_raise(L, "init cannot wait; do that in run");
    if (UNLIKELY(role == STEP_UPGRADED)) sandbox_raise(L, "when:upgraded cannot wait");
    if (UNLIKELY(step->fiber->draft)) sandbox_raise(L, "the function of transact can wait only on its tx");
    self_check_yield(L);
    return step;
}

void self_check_yield(lua_State *L) {
    if (UNLIKELY(L != machine_of(L)->root))
        sandbox_raise(L, "a coroutine cannot wait; wait where it is resumed");
    if (UNLIKELY(!lua_isyieldable(L)))
        sandbox_raise(L, "a callback of sort, gsub, tostring or the like cannot wait");
}

static struct step *running_step(lua_State *L, const char *what) {
    struct step *step = machine_of(L)->step;
    if (!step)
        sandbox_raise(L, "%s while a file loads would differ from one load to the next; use it in a function",
                      what);
    return step;
}

int64_t self_clock_ms(lua_State *L) { return step_clock_ms(running_step(L, "the time")); }
uint64_t self_random(lua_State *L) { return step_random(running_step(L, "a random number")); }

void self_log(lua_State *L, enum log_level level, struct bytes text, struct bytes fields) {
    struct machine *machine = machine_of(L);
    if (!machine->step) return;
    if (text.size > machine->values.limits.message_bytes)
        value_raise(L, STEMMA_LIMIT, "a log line is larger than a message may be");
    guard_charge(L, text.size + fields.size + machine->step->path.size + SELF_EFFECT_BYTES);
    step_log(machine->step, level, text, fields);
}

void self_print(lua_State *L, struct bytes text) { self_log(L, LOG_INFO, text, NO_BYTES); }

static void push_text(lua_State *L, struct bytes text) {
    if (text.size) lua_pushlstring(L, text.data, text.size);
    if (!text.size) lua_pushnil(L);
}

static void push_id(lua_State *L, struct bytes id) {
    struct buffer *text = value_scratch(&machine_of(L)->values, 0);
    path_unescape(id, text);
    if (id.size) lua_pushlstring(L, buffer_bytes(text).data, text->size);
    if (!id.size) lua_pushnil(L);
}

/* For what is not among the fields, since it differs from one instance to the next. */
static int read_field(lua_State *L) {
    const struct step *step = machine_of(L)->step;
    struct bytes key = lua_type(L, 2) == LUA_TSTRING ? value_string(L, 2) : NO_BYTES;
    if (bytes_equal(key, BYTES("state"))) {
        lua_newtable(L);
        mind_replace_state(L);
    } else if (bytes_equal(key, BYTES("path"))) {
        push_text(L, step->path);
    } else if (bytes_equal(key, BYTES("parent"))) {
        push_text(L, path_parent(step->path));
    } else if (bytes_equal(key, BYTES("sender"))) {
        push_text(L, step->in.sender.size ? step->in.sender : buffer_bytes(&step->fiber->sender));
    } else if (bytes_equal(key, BYTES("message"))) {
        self_push_message(L, step);
    } else if (bytes_equal(key, BYTES("id"))) {
        push_id(L, path_id(step->path));
    } else if (bytes_equal(key, BYTES("version"))) {
        lua_pushinteger(L, step->in.version);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

static int write_field(lua_State *L) {
    const struct machine *machine = machine_of(L);
    if (lua_type(L, 2) != LUA_TSTRING || !bytes_equal(value_string(L, 2), BYTES("state")))
        sandbox_raise(L, "self.%s cannot be assigned; keep what changes in self.state",
                      sandbox_to_text(L, 2).data);
    if (machine->barrier.read_only && machine->step->durable)
        sandbox_raise(L, "%s cannot change the state", machine->barrier.read_only);
    if (!lua_istable(L, 3)) library_raise_type(L, 3, "self.state", "a table");
    mind_replace_state(L);
    return 0;
}

static void push_fields(lua_State *L, int methods) {
    lua_createtable(L, 0, 64);
    for (size_t i = 0; i < COUNT_OF(method_groups); i++) luaL_setfuncs(L, method_groups[i], 0);
    for (lua_pushnil(L); lua_next(L, methods); lua_rawset(L, -4)) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
    }
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, read_field);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

void self_push(lua_State *L) {
    static const luaL_Reg events[] = {{"__newindex", write_field}, {"__metatable", NULL}, {NULL, NULL}};
    int methods = lua_gettop(L), self = methods + 1, fields = methods + 2;
    lua_newtable(L);
    push_fields(L, methods);
    lua_createtable(L, 0, 8);
    lua_pushvalue(L, fields);
    lua_setfield(L, -2, "__index");
    luaL_setfuncs(L, events, 0);
    lua_pushliteral(L, "self");
    lua_setfield(L, -2, "__name");
    lua_pushboolean(L, true);
    lua_rawsetp(L, -2, &sandbox_sealed_key);
    lua_setmetatable(L, self);
}
