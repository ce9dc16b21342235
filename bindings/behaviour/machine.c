#include "behaviour/machine.h"

#include "behaviour/sandbox.h"

struct machine *machine_open(const struct limits *limits) {
    struct machine *machine = memory_zeroed(sizeof *machine);
    machine->guard = guard_open(limits, &machine->L);
    *(struct machine **)lua_getextraspace(machine->L) = machine;
    values_open(machine->L, &machine->values, limits);
    machine->values.foresee = guard_foresee;
    state_open(machine->L);
    sandbox_open(machine->L);
    return machine;
}

void machine_close(struct machine *machine) {
    guard_close(machine->guard);
    buffer_free(&machine->scratch);
    buffer_free(&machine->lent);
    free(machine);
}
