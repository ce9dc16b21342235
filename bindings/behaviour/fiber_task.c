/* The outermost frame of a coroutine: it finds the task's function, calls it, and packs how that ended. */
#include "base/hash.h"
#include "behaviour/self.h"

enum { SLOT_FUNCTION = FIBER_SLOT_FUNCTION, SLOT_ERROR_HANDLER };

static int end_task(lua_State *L, int status, lua_KContext context) {
    (void)context;
    struct machine *machine = machine_of(L);
    struct step *step = machine->step;
    const struct fiber *fiber = step->fiber;
    if (UNLIKELY(status > LUA_YIELD)) {
        guard_check(L);
        step->outcome = failure_pack(L, step->value) ? STEP_FAILED : STEP_BUGGY;
        return 0;
    }
    /* All that a hook can say is no. */
    if (fiber->role == STEP_HOOK && (!lua_isboolean(L, -1) || lua_toboolean(L, -1))) lua_pushnil(L);
    if (fiber->asked && !lua_isnil(L, -1))
        value_pack(L, &machine->values, -1, fiber->role == STEP_RUN ? "result" : "reply", step->value,
                   step->hash);
    step_return(step);
    step->outcome = STEP_RETURNED;
    return 0;
}

/* The function is in its slot, and its arguments follow a copy of it. */
static int call_task(lua_State *L) {
    int arguments = lua_gettop(L) - SLOT_ERROR_HANDLER - 1;
    return end_task(L, lua_pcallk(L, arguments, 1, SLOT_ERROR_HANDLER, 0, end_task), 0);
}

static int end_at_once(lua_State *L) {
    lua_pushnil(L);
    return end_task(L, LUA_OK, 0);
}

static bool push_member(lua_State *L, int group, struct bytes name) {
    push_reference(L, group);
    lua_pushlstring(L, name.data, name.size);
    bool found = lua_rawget(L, -2) != LUA_TNIL;
    lua_copy(L, -1, -2);
    lua_pop(L, found ? 1 : 2);
    return found;
}

/* These three push the function and give the reference of its `self`, or 0 if there is no such function. */
static int push_chosen(lua_State *L, struct program *program, int group, struct bytes name) {
    return push_member(L, group, name) ? self_choose(L, program) : 0;
}

static int push_handler(lua_State *L, struct program *program, struct bytes name) {
    if (LIKELY(bytes_equal(name, (struct bytes){program->handler_name, program->handler_name_size}))) {
        push_reference(L, program->handler);
        return program->handler_self;
    }
    int self = push_chosen(L, program, program->on, name);
    if (!self) return 0;
    lua_pushvalue(L, -1);
    if (program->handler) lua_rawseti(L, LUA_REGISTRYINDEX, program->handler);
    if (!program->handler) program->handler = luaL_ref(L, LUA_REGISTRYINDEX);
    program->handler_name_size = (uint8_t)name.size;
    memcpy(program->handler_name, name.data, name.size);
    return program->handler_self = self;
}

static int push_function(lua_State *L, const struct step *step) {
    struct program *program = step->program;
    switch (step->in.kind) {
    case STEP_MESSAGE: return push_handler(L, program, step->in.name);
    case STEP_QUERY: return push_chosen(L, program, program->query, step->in.name);
    case STEP_HOOK: return push_chosen(L, program, program->when, step->in.name);
    case STEP_SUMMARY: return push_chosen(L, program, program->when, BYTES("summary"));
    case STEP_UPGRADED: return push_chosen(L, program, program->when, BYTES("upgraded"));
    default: break;
    }
    int reference = step->in.kind == STEP_INIT ? program->init : program->run;
    if (!reference) return 0;
    push_reference(L, reference);
    return self_choose(L, program);
}

static int refuse_message(struct step *step) {
    struct error error;
    error_set(&error, STEMMA_NO_HANDLER, "%.*s has no %s %s", BYTES_ARGS(step->path),
              step->in.kind == STEP_QUERY ? "query" : "handler", quote_text(step->in.name).text);
    failure_pack_bug(step, bytes_of(error_name(error.code)), bytes_of(error.message), step->value);
    step->outcome = STEP_FAILED;
    return 0;
}

static void push_payload(lua_State *L, const struct machine *machine, const struct step *step) {
    if (machine->lender) {
        lua_xmove(machine->lender, L, 1);
        return;
    }
    value_push(L, &machine->values, step->in.payload);
    if (step->in.kind != STEP_HOOK) return;
    if (bytes_equal(step->in.name, BYTES("missing"))) step->fiber->missing = hash_bytes(value_string(L, -1));
    if (!bytes_equal(step->in.name, BYTES("ended"))) return;
    if (lua_getfield(L, -1, "error") == LUA_TTABLE) value_set_mark(L, &machine->values, -1, MARK_ERROR);
    lua_pop(L, 1);
}

int fiber_begin_task(lua_State *L) {
    struct machine *machine = machine_of(L);
    struct step *step = machine->step;
    const struct entry *in = &step->in;
    int self = push_function(L, step);
    bool known = self;
    if (UNLIKELY(!known)) {
        /* Only in the replay of an upgrade is anything but a handler missing. */
        if (in->kind != STEP_MESSAGE && in->kind != STEP_QUERY) return end_at_once(L);
        if (in->kind == STEP_QUERY || !push_member(L, step->program->when, BYTES("unknown")))
            return refuse_message(step);
        self = step->program->self;
    }
    lua_pushcfunction(L, failure_note_traceback);
    lua_pushvalue(L, SLOT_FUNCTION);
    push_reference(L, self);
    if (UNLIKELY(!known)) lua_pushlstring(L, in->name.data, in->name.size);
    if (in->kind == STEP_HOOK && in->sender.size) lua_pushlstring(L, in->sender.data, in->sender.size);
    push_payload(L, machine, step);
    return call_task(L);
}

static bool take_more_mail(struct machine *machine, struct step *step) {
    if (step->outcome != STEP_RETURNED || step->fiber->undo_count) return false;
    guard_check(machine->root);
    fiber_leave(machine, step);
    bool taken = step_take_mail(step);
    fiber_return(machine, step);
    return taken;
}

/* If a handler waits, its continuation takes the place of this. */
int fiber_begin_tasks(lua_State *L) {
    struct machine *machine = machine_of(L);
    struct step *step = machine->step;
    for (fiber_begin_task(L); step->direct_mail && take_more_mail(machine, step); fiber_begin_task(L))
        lua_settop(L, 0);
    return 0;
}

int fiber_begin_undo(lua_State *L) {
    struct fiber *fiber = machine_of(L)->step->fiber;
    while (fiber->undo_count) {
        lua_settop(L, 0);
        push_reference(L, fiber->undos);
        lua_pushcfunction(L, failure_note_traceback);
        lua_rawgeti(L, 1, fiber->undo_count);
        fiber->undos_kept = --fiber->undo_count;
        if (future_test(L, -1)) {
            if (!future_push_undo(L, -1)) continue;
            lua_remove(L, SLOT_ERROR_HANDLER + 1);
        }
        lua_copy(L, SLOT_ERROR_HANDLER + 1, SLOT_FUNCTION);
        return call_task(L);
    }
    return end_at_once(L);
}
