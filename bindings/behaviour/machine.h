/* One worker's Lua state, and what the parts of this folder share about it. */
#ifndef STEMMA_BEHAVIOUR_MACHINE_H
#define STEMMA_BEHAVIOUR_MACHINE_H

#include "behaviour/guard.h"
#include "behaviour/state.h"
#include "core/behaviour.h"

struct machine {
    lua_State *L;
    struct guard *guard;
    struct values values;
    struct barrier barrier;
    lua_State *root;   /* The coroutine that the runtime has resumed. Scripts may not get hold of it. */
    struct step *step; /* NULL while a file loads. */
    struct fiber *spare_fibers;
    unsigned spare_count;
    struct buffer scratch; /* For one C function at a time, which calls no script meanwhile. */
    /* The payload of a direct call: packed, or as a copy on top of the caller's thread. */
    struct buffer lent;
    lua_State *lender;
    int future_metatable, weak_metatable, state_name; /* References. */
    const void *future_pointer;
    /* The state that the running step has assigned another in place of, to put back if it is undone. */
    bool state_replaced;
    int replaced_state;
    uint64_t states_dropped;
};

static inline struct machine *machine_of(lua_State *L) { return *(struct machine **)lua_getextraspace(L); }

/* A state with the marks, the barrier and the sandbox, but nothing of `self`. */
struct machine *machine_open(const struct limits *limits);
void machine_close(struct machine *machine);

/* What os.time, math.random and print draw on, so that they replay. While a file loads, the first two
 * raise and the third does nothing. */
int64_t self_clock_ms(lua_State *L);
uint64_t self_random(lua_State *L);
void self_print(lua_State *L, struct bytes text);
/* Whether `self` has a method or field of this name, which a process may then not define. */
bool self_is_reserved(const char *name);

#endif
