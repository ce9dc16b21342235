#include "behaviour/behaviour.h"

#include "behaviour/loader.h"
#include "behaviour/self.h"

static struct machine *open_machine(const struct limits *limits) {
    struct machine *machine = machine_open(limits);
    future_open(machine);
    lua_pushliteral(machine->L, "state");
    machine->state_name = luaL_ref(machine->L, LUA_REGISTRYINDEX);
    return machine;
}

static void close_machine(struct machine *machine) {
    fiber_close_spares(machine);
    machine_close(machine);
}

static void enter(struct machine *machine) { guard_adopt(machine ? machine->guard : NULL); }

static int keep_field(lua_State *L, const char *name) {
    if (lua_getfield(L, -1, name) != LUA_TNIL) return luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pop(L, 1);
    return 0;
}

static int load(struct machine *machine, struct bytes process, struct bytes source, struct program **loaded,
                struct error *error) {
    lua_State *L = machine->L;
    if (loader_load(machine, process, source, error)) return (int)error->code;
    struct program *program = *loaded = memory_zeroed(sizeof *program);
    program->init = keep_field(L, "init");
    program->run = keep_field(L, "run");
    program->on = keep_field(L, "on");
    program->query = keep_field(L, "query");
    program->when = keep_field(L, "when");
    lua_getfield(L, -1, "methods");
    self_push(L);
    program->fields_pointer = lua_topointer(L, -1);
    program->fields = luaL_ref(L, LUA_REGISTRYINDEX);
    program->self_pointer = lua_topointer(L, -1);
    program->self = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    program->selves = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pop(L, 2);
    return 0;
}

static void unload(struct machine *machine, struct program *program) {
    int *references[] = {&program->self,  &program->fields, &program->init,    &program->run,   &program->on,
                         &program->query, &program->when,   &program->handler, &program->selves};
    for (size_t i = 0; i < COUNT_OF(references); i++) drop_reference(machine->L, references[i]);
    free(program);
}

const struct behaviour behaviour_lua = {
    .examine = loader_examine,
    .open = open_machine,
    .close = close_machine,
    .enter = enter,
    .load = load,
    .unload = unload,
    .step = fiber_step,
    .drop_fiber = fiber_drop,
    .drop_mind = mind_drop,
    .flip = draft_flip,
    .save = mind_save,
    .restore = mind_restore,
    .copy = mind_copy,
    .equal = mind_equal,
    .show = mind_show,
    .locate = fiber_locate,
};
