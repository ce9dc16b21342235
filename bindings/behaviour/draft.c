/* An attempt's writes stay in the state while it is paused, and their before-images leave the machine's log
 * for its own. So a pause costs what was written since the last, and a rollback what was written in all. */
#include "behaviour/self.h"

void draft_open(struct step *step, const void *tx) {
    struct fiber *fiber = step->fiber;
    fiber->draft = memory_alloc(sizeof *fiber->draft);
    *fiber->draft = (struct draft){.tx = tx, .undo_count = fiber->undo_count, .first_id = step->next_id};
}

void draft_drop(struct machine *machine, struct fiber *fiber) {
    drop_reference(machine->L, &fiber->draft->images);
    mind_drop_state(machine, &fiber->draft->other_state);
    free(fiber->draft);
    fiber->draft = NULL;
}

void draft_flip(struct machine *machine, struct mind *mind, struct fiber *fiber) {
    struct draft *draft = fiber->draft;
    if (!draft) return;
    draft->flipped = !draft->flipped;
    if (draft->images) {
        push_reference(machine->L, draft->images);
        state_flip(machine->L, draft->flipped);
        lua_pop(machine->L, 1);
    }
    if (!draft->replaced) return;
    int state = mind->state;
    mind->state = draft->other_state;
    draft->other_state = state;
}

static void take_writes(struct machine *machine, struct draft *draft) {
    lua_State *L = machine->L;
    if (machine->state_replaced && !draft->replaced) {
        draft->replaced = true;
        draft->other_state = machine->replaced_state;
        machine->replaced_state = 0;
    }
    if (machine->state_replaced) mind_drop_state(machine, &machine->replaced_state);
    machine->state_replaced = false;
    if (machine->barrier.writes == 0) return;
    if (!draft->images) {
        lua_newtable(L);
        draft->images = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    push_reference(L, draft->images);
    state_set_aside(L);
    lua_pop(L, 1);
}

void draft_pause(struct machine *machine, struct step *step) {
    struct fiber *fiber = step->fiber;
    struct draft *draft = fiber->draft;
    if (step_has_raised(step)) draft->fate = DRAFT_DROPPED;
    take_writes(machine, draft);
    if (draft->fate == DRAFT_DROPPED) {
        draft_flip(machine, step->mind, fiber);
        fiber->undo_count = draft->undo_count;
        future_abandon(machine, step, draft->first_id);
    }
    if (draft->fate != DRAFT_OPEN) draft_drop(machine, fiber);
}
