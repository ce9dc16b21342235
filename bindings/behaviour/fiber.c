/* Runs steps on coroutines. One whose function has returned is used again; any other is left to the
 * collector. */
#include "behaviour/self.h"

enum { MOST_SPARES = 256, REPLAY_SLACK = 4 };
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
        !lua_getlocal(thread, frame, FIBER_SLOT_FUNCTION))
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
        lua_pushcfunction(fiber->thread, step->direct_mail ? fiber_begin_tasks : fiber_begin_task);
    } else if (step->in.kind == STEP_UNDO) {
        if (fiber->busy) give_thread(machine, fiber);
        fiber->role = STEP_UNDO;
        fiber->asked = false;
        fiber->shields = 0;
        lua_pushcfunction(fiber->thread, fiber_begin_undo);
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
    if (UNLIKELY(step_has_raised(step))) {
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
    mind_end_step(machine, step, !step_has_raised(step));
    machine->barrier.read_only = NULL;
    machine->step = NULL;
}
