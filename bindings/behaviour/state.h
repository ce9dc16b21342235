/* The write barrier on durable state, and its snapshots. A table that enters the state is hollowed, in
 * place, into a proxy: that checks each write, keeps its before-image, and refuses it while read-only.
 * A frozen table enters as a copy. `#` of a proxy depends on its contents alone, so that a restored state
 * acts as the live one did. Memory-only state stays plain and never comes here.
 * Any of these may raise, but for state_keep and state_undo. */
#ifndef STEMMA_BEHAVIOUR_STATE_H
#define STEMMA_BEHAVIOUR_STATE_H

#include "behaviour/value.h"

struct barrier {
    const char *read_only; /* NULL, or what is running: "a query". */
    int root;              /* A reference to the running instance's state, for key paths in errors. */
    int log;               /* A reference to the before-images. */
    lua_Integer writes;    /* Since the last state_keep or state_undo. */
    int seen;              /* A reference to the keys that a long step has logged already. */
    lua_State *recent;     /* What `log` refers to: a thread, whose stack is the cheapest list Lua has. */
    lua_Integer touched;   /* How many tables `seen` has before-images of. */
    int orders;            /* A reference to what state_order.h keeps, or 0. */
};

/* Fills in the metatable of MARK_STATE, and the machine's barrier, whose `root` is then LUA_NOREF. */
void state_open(lua_State *L);
/* Checks the value at `index`, to any depth, and makes it fit for the state, in place. On `bad_value`,
 * whose key path starts with `what`, nothing has changed. A frozen table at `index` is replaced by its copy.
 */
void state_adopt(lua_State *L, int index, const char *what);
/* What table.move does within one table, but quicker. False, with nothing done, unless the table is in the
 * state and may be written, and the items are many and within its list. */
bool state_move(lua_State *L, int table, lua_Integer from, lua_Unsigned count, lua_Integer to);
/* What __len does, given the backing. */
lua_Integer state_length(lua_State *L, int backing);

/* End a step, outside the guard. */
void state_keep(lua_State *L);
void state_undo(lua_State *L);
/* state_keep, but first appends the before-images to the list on top, for state_flip. */
void state_set_aside(lua_State *L);
/* Swaps the images of the list on top with what is in the state: first `back`, and then not. */
void state_flip(lua_State *L, bool back);

/* A flat list of numbered tables, so any depth, sharing and cycle comes back as it was. */
void state_save(lua_State *L, int index, struct buffer *out);
/* Pushes the state, or raises `failed` if the snapshot is damaged. */
void state_restore(lua_State *L, struct bytes snapshot);

#endif
