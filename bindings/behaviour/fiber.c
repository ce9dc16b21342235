/* Runs steps on coroutines. One whose function has returned is used again; any other is left to the
 * collector. */
#include "base/hash.h"
#include "base/pack.h"
#include "behaviour/self.h"

enum { MOST_SPARES = 256, REPLAY_SLACK = 4 };
/* The stack of a coroutine's outermost frame. */
enum { SLOT_FUNCTION = 1, SLOT_ERROR_HANDLER };
/* In the frame of self:wait. */
enum { SLOT_PREDICATE = 2 };

static void give_thread(struct machine *machine, struct fiber *fiber) {
    drop_reference(machine->L, &fiber->thread_reference);
    fiber->thread = lua_newthread(machine->L);
    fiber->thread_reference = luaL_ref(machine->L, LUA_REGISTRYINDEX);
    fiber->busy = false;
}

static struct fiber *take_fiber(struct machine *machine) {
    struct fiber *fiber = machine->spare_fibers;
    if (LIKELY(fiber)) {
        machine->spare_fibers = fiber->next_spare;
        machine->spare_count--;
        return fiber;
    }
    fiber = memory_zeroed(sizeof *fiber);
    give_thread(machine, fiber);
    return fiber;
}

void fiber_drop(struct machine *machine, struct fiber *fiber) {
    drop_reference(machine->L, &fiber->undos);
    if (UNLIKELY(fiber->draft)) draft_drop(machine, fiber);
    if (LIKELY(!fiber->busy && machine->spare_count < MOST_SPARES)) {
        fiber->missing = fiber->called = fiber->undo_count = fiber->shields = 0;
        fiber->sender.size = fiber->label.size = 0;
        fiber->next_spare = machine->spare_fibers;
        machine->spare_fibers = fiber;
        machine->spare_count++;
        return;
    }
    drop_reference(machine->L, &fiber->thread_reference);
    buffer_free(&fiber->sender);
    buffer_free(&fiber->label);
    free(fiber);
}

void fiber_close_spares(struct machine *machine) {
    while (machine->spare_fibers) {
        struct fiber *fiber = take_fiber(machine);
        fiber->busy = true;
        fiber_drop(machine, fiber);
    }
}

void fiber_add_undo(lua_State *L, struct fiber *fiber) {
    if (!fiber->undos) {
        lua_newtable(L);
        fiber->undos = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    push_reference(L, fiber->undos);
    lua_insert(L, -2);
    lua_rawseti(L, -2, fiber->undo_count + 1);
    lua_pop(L, 1);
    fiber->undo_count++;
}

/* A function that has returned is no longer on the stack, so the outermost frame keeps it. */
static bool find_function(lua_State *thread, lua_Debug *frame) {
    int level = 0;
    while (lua_getstack(thread, level + 1, frame)) level++;
    if (!lua_checkstack(thread, 2) || !lua_getstack(thread, level, frame) ||
        !lua_getlocal(thread, frame, SLOT_FUNCTION))
        return false;
    if (!lua_isfunction(thread, -1)) {
        lua_pop(thread, 1);
        return false;
    }
    lua_getinfo(thread, ">S", frame);
    frame->currentline = frame->lastlinedefined;
    return frame->currentline > 0;
}

void fiber_locate(struct machine *machine, const struct fiber *fiber, struct buffer *out) {
    (void)machine;
    lua_Debug frame;
    if (guard_find_script(fiber->thread, &frame) || find_function(fiber->thread, &frame))
        buffer_printf(out, "%s:%d", frame.source[0] == '@' ? frame.source + 1 : frame.short_src,
                      frame.currentline);
}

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

static int begin_task(lua_State *L) {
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
static int begin_tasks(lua_State *L) {
    struct machine *machine = machine_of(L);
    struct step *step = machine->step;
    for (begin_task(L); step->direct_mail && take_more_mail(machine, step); begin_task(L)) lua_settop(L, 0);
    return 0;
}

static int begin_undo(lua_State *L) {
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

/* For what has got past the task's own protection: a limit, or a result or error that is no value. */
static void explain_abort(struct machine *machine, struct step *step, const struct fiber *fiber,
                          enum verdict verdict) {
    const struct limits *limits = &machine->values.limits;
    struct buffer message = {0};
    struct bytes code = BYTES("limit");
    lua_State *L = machine->L;
    if (verdict) buffer_printf(&message, "%s", guard_where(machine->guard));
    if (verdict == VERDICT_TIME)
        buffer_printf(&message, "the step has used more than its %g s of CPU time",
                      (double)limits->step_ms / 1000);
    if (verdict == VERDICT_MEMORY)
        buffer_printf(&message, "the step has used more than its %g MiB of memory",
                      (double)limits->step_bytes / (1 << 20));
    if (!verdict) {
        lua_xmove(fiber->thread, L, 1);
        fiber_locate(machine, fiber, &message);
        if (message.size) buffer_add(&message, BYTES(": "));
        bool is_own = lua_istable(L, -1) && value_mark(L, &machine->values, -1) == MARK_BUG;
        if (is_own) lua_getfield(L, -1, "code");
        code = is_own ? value_string(L, -1) : BYTES("failed");
        if (is_own) lua_getfield(L, -2, "message");
        buffer_add(&message, lua_type(L, -1) == LUA_TSTRING ? value_string(L, -1)
                                                            : BYTES("an error could not be read"));
    }
    step->value->size = 0;
    step->outcome = STEP_BUGGY;
    failure_pack_bug(step, code, buffer_bytes(&message), step->value);
    buffer_free(&message);
    lua_settop(L, 0);
}

static int resume(struct machine *machine, struct step *step, struct fiber *fiber, enum verdict *verdict) {
    int results;
    machine->root = fiber->thread;
    guard_begin(machine->guard, fiber->thread, step->replaying ? REPLAY_SLACK : 1);
    int status = lua_resume(fiber->thread, NULL, 0, &results);
    *verdict = guard_end(machine->guard);
    fiber->busy = status != LUA_OK || *verdict;
    return status;
}

static void test_predicate(struct machine *machine, struct step *step) {
    struct fiber *tester = take_fiber(machine);
    enum verdict verdict;
    lua_pushvalue(step->fiber->thread, SLOT_PREDICATE);
    lua_xmove(step->fiber->thread, tester->thread, 1);
    machine->barrier.read_only = "a predicate";
    resume(machine, step, tester, &verdict);
    bool holds = tester->busy || (lua_gettop(tester->thread) && lua_toboolean(tester->thread, 1));
    if (!tester->busy) lua_settop(tester->thread, 0);
    step->outcome = holds ? STEP_RETURNED : STEP_WAITING;
    fiber_drop(machine, tester);
}

static struct fiber *prepare(struct machine *machine, struct step *step) {
    struct fiber *fiber = step->fiber;
    if (!fiber) {
        fiber = step->fiber = take_fiber(machine);
        fiber->role = step->in.kind;
        fiber->asked = step->in.flags & ENTRY_ASKS;
        if (step->in.kind == STEP_QUERY) machine->barrier.read_only = "a query";
        if (step->in.kind == STEP_SUMMARY) machine->barrier.read_only = "when:summary";
        lua_pushcfunction(fiber->thread, step->direct_mail ? begin_tasks : begin_task);
    } else if (step->in.kind == STEP_UNDO) {
        if (fiber->busy) give_thread(machine, fiber);
        fiber->role = STEP_UNDO;
        fiber->asked = false;
        fiber->shields = 0;
        lua_pushcfunction(fiber->thread, begin_undo);
    }
    fiber->undos_kept = fiber->undo_count;
    return fiber;
}

/* Not for `run`, which fails only once, nor for a step that goes on after a pause, and so has a hash. */
static bool may_fail_with_undos(const struct step *step, const struct fiber *fiber) {
    return step->durable && !step->replaying && !step->digest &&
           (fiber->role == STEP_MESSAGE || fiber->role == STEP_HOOK);
}

static void run(struct machine *machine, struct step *step) {
    struct fiber *fiber = prepare(machine, step);
    uint64_t first_id = step->next_id;
    if (UNLIKELY(fiber->undo_count) && may_fail_with_undos(step, fiber))
        step->locals = fiber_digest_locals(machine, step);
    enum verdict verdict;
    int status = resume(machine, step, fiber, &verdict);
    if (UNLIKELY(verdict || status > LUA_YIELD)) explain_abort(machine, step, fiber, verdict);
    if (UNLIKELY(step->outcome >= STEP_FAILED)) {
        fiber->undo_count = fiber->undos_kept;
        step->locals_intact = step->locals && !fiber->busy && !fiber->draft &&
                              step->locals == fiber_digest_locals(machine, step);
        if (!step->durable) future_abandon(machine, step, first_id);
    }
    if (step->outcome == STEP_WAITING || fiber->undo_count) {
        buffer_add(&fiber->sender, step->in.sender);
        buffer_add(&fiber->label, step->in.label);
    }
    if (UNLIKELY(fiber->draft)) draft_pause(machine, step);
    step->allocated_bytes += guard_growth_bytes(machine->guard);
    step->undos = fiber->undo_count;
    step->shielded = fiber->shields;
}

void fiber_leave(struct machine *machine, struct step *step) {
    guard_end(machine->guard);
    step->allocated_bytes += guard_growth_bytes(machine->guard);
    mind_end_step(machine, step, true);
}

void fiber_return(struct machine *machine, struct step *step) {
    machine->step = step;
    machine->root = step->fiber->thread;
    mind_show_state(machine, step->program, step->mind);
    guard_begin(machine->guard, machine->root, 1);
}

void fiber_step(struct machine *machine, struct step *step) {
    if (step->in.kind == STEP_REPLY) {
        if (step->mind->futures && !(step->fiber && step->fiber->called == step->in.ref))
            future_settle(machine, step);
        if (!(step->in.flags & ENTRY_RESUMES)) return;
    }
    machine->step = step;
    mind_show_state(machine, step->program, step->mind);
    (step->in.kind == STEP_TEST ? test_predicate : run)(machine, step);
    mind_end_step(machine, step, step->outcome < STEP_FAILED);
    machine->barrier.read_only = NULL;
    machine->step = NULL;
}
