/* self:call, which is a direct one where it can be; see core/step.h. */
#include "behaviour/self.h"

enum { ARGUMENT_TO = 2, ARGUMENT_NAME, ARGUMENT_PAYLOAD };

/* No bytes if it has been copied instead. The callee's step has the scratch buffer to itself. */
static struct bytes lend_payload(lua_State *L, struct machine *machine, struct step *step, bool *copied) {
    *copied = !step_call_is_journaled(step) && value_copy(L, &machine->values, ARGUMENT_PAYLOAD);
    if (*copied) return NO_BYTES;
    self_check_value(L, step, ARGUMENT_PAYLOAD, "payload");
    struct buffer spent = machine->lent;
    machine->lent = machine->scratch;
    machine->scratch = spent;
    return buffer_bytes(&machine->lent);
}

static int call_directly(lua_State *L, struct step *step) {
    struct machine *machine = machine_of(L);
    struct bytes name = self_check_name(L, ARGUMENT_NAME);
    bool copied;
    struct bytes payload = lend_payload(L, machine, step, &copied);
    guard_check(L); /* The step cannot be undone once its callee has run. */
    fiber_leave(machine, step);
    machine->lender = copied ? L : NULL;
    bool answered = step_call_directly(step, name, payload, &step->fiber->called);
    machine->lender = NULL;
    buffer_recycle(&machine->lent);
    fiber_return(machine, step);
    if (!answered) return self_await_reply(L, step, REQUEST_CALL, step->fiber->called);
    value_push(L, &machine->values, step->in.payload);
    return 1;
}

int self_call(lua_State *L) { /* self:call(to, name, payload, options) */
    struct step *step = self_waiting(L);
    const struct fiber *fiber = step->fiber;
    bool is_direct = step->direct_calls && !fiber->undo_count && !fiber->shields &&
                     lua_gettop(L) <= ARGUMENT_PAYLOAD &&
                     step_find_callee(step, self_check_address(L, ARGUMENT_TO));
    return is_direct ? call_directly(L, step) : self_ask(L, step, REQUEST_CALL);
}
