/* An instance's state. It is made when a script first looks at it, since many never do. */
#include "base/pack.h"
#include "behaviour/self.h"

void mind_show_state(struct machine *machine, struct program *program, const struct mind *mind) {
    lua_State *L = machine->L;
    machine->barrier.root = mind->state;
    if (program->shown == mind->state && (program->shown_at == machine->states_dropped || !mind->state))
        return;
    program->shown = mind->state;
    program->shown_at = machine->states_dropped;
    push_reference(L, program->fields);
    push_reference(L, machine->state_name);
    if (mind->state) push_reference(L, mind->state);
    if (!mind->state) lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void mind_drop_state(struct machine *machine, int *reference) {
    machine->states_dropped += *reference != 0;
    drop_reference(machine->L, reference);
}

void mind_replace_state(lua_State *L) {
    struct machine *machine = machine_of(L);
    struct step *step = machine->step;
    if (step->durable) state_adopt(L, -1, "state");
    lua_pushvalue(L, -1);
    int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    if (machine->state_replaced) {
        mind_drop_state(machine, &step->mind->state);
    } else {
        machine->state_replaced = true;
        machine->replaced_state = step->mind->state;
    }
    machine->barrier.root = step->program->shown = step->mind->state = reference;
    step->program->shown_at = machine->states_dropped;
    push_reference(L, step->program->fields);
    push_reference(L, machine->state_name);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void mind_end_step(struct machine *machine, struct step *step, bool kept) {
    kept |= !step->durable;
    step->wrote |= !step->durable || (kept && (machine->barrier.writes || machine->state_replaced));
    if (step->durable) (kept ? state_keep : state_undo)(machine->L);
    if (LIKELY(!machine->state_replaced)) return;
    machine->state_replaced = false;
    mind_drop_state(machine, kept ? &machine->replaced_state : &step->mind->state);
    if (!kept) step->mind->state = machine->replaced_state;
}

void mind_drop(struct machine *machine, struct mind *mind) {
    mind_drop_state(machine, &mind->state);
    drop_reference(machine->L, &mind->futures);
}

void mind_push_state(lua_State *L, const struct mind *mind) {
    if (mind->state) push_reference(L, mind->state);
    if (!mind->state) lua_newtable(L);
}

/* The barrier has let nothing in that cannot be saved, and outside a step no allocation fails. */
void mind_save(struct machine *machine, struct mind *mind, struct buffer *out) {
    mind_push_state(machine->L, mind);
    state_save(machine->L, -1, out);
    lua_pop(machine->L, 1);
}

static int restore(lua_State *L) {
    state_restore(L, *(const struct bytes *)lua_touserdata(L, 1));
    return 1;
}

int mind_restore(struct machine *machine, struct mind *mind, struct bytes snapshot, struct error *error) {
    lua_State *L = machine->L;
    lua_pushcfunction(L, restore);
    lua_pushlightuserdata(L, &snapshot);
    if (lua_pcall(L, 1, 1, 0) == LUA_OK) {
        mind->state = luaL_ref(L, LUA_REGISTRYINDEX);
        return 0;
    }
    error_set(error, STEMMA_FAILED, "%s", luaL_tolstring(L, -1, NULL));
    lua_pop(L, 2);
    return STEMMA_FAILED;
}

void mind_show(struct machine *machine, const struct mind *mind, struct buffer *out) {
    mind_push_state(machine->L, mind);
    value_show(machine->L, &machine->values, -1, out);
    lua_pop(machine->L, 1);
}
