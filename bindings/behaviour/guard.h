/* Keeps a step within its CPU time and memory, whatever the script does.
 * Threads: a guard belongs to the thread that opened it. */
#ifndef STEMMA_BEHAVIOUR_GUARD_H
#define STEMMA_BEHAVIOUR_GUARD_H

#include <lua.h>

#include "base/limits.h"

struct guard;

enum verdict { VERDICT_NONE, VERDICT_TIME, VERDICT_MEMORY };

/* Makes a Lua state, with no libraries, that allocates through the guard; guard_close closes it. */
struct guard *guard_open(const struct limits *limits, lua_State **L);
void guard_close(struct guard *guard);

/* Brackets one resume of `root`; this is on every step's path. Outside, nothing is limited and no
 * allocation fails. `slack` multiplies the limits: replay must not fail where the live step passed.
 * After a verdict the resume has yielded or raised; `root` must then be dropped, and never reset. */
void guard_begin(struct guard *guard, lua_State *root, unsigned slack);
enum verdict guard_end(struct guard *guard);

/* For C functions that a script calls. Both raise if the step is past a limit; the second first counts
 * memory that the step holds outside Lua. */
void guard_check(lua_State *L);
void guard_charge(lua_State *L, size_t bytes);

#endif
