/* Keeps a step within its CPU time and memory, whatever the script does.
 * Threads: a guard belongs to the thread that has opened or last adopted it. */
#ifndef STEMMA_BEHAVIOUR_GUARD_H
#define STEMMA_BEHAVIOUR_GUARD_H

#include <lua.h>

#include "base/buffer.h"
#include "base/limits.h"

struct guard;

enum verdict { VERDICT_NONE, VERDICT_TIME, VERDICT_MEMORY };

/* Makes a Lua state, with no libraries, that allocates through the guard; guard_close closes it. */
struct guard *guard_open(const struct limits *limits, lua_State **L);
void guard_close(struct guard *guard);
/* In place of the one that the thread has, of which it must let go, with NULL, before another adopts that. */
void guard_adopt(struct guard *guard);

/* Brackets one resume of `root`; this is on every step's path. Outside, nothing is limited and no
 * allocation fails. `slack` multiplies the limits: replay must not fail where the live step passed.
 * After a verdict the resume has yielded or raised; `root` must then be dropped, and never reset. */
void guard_begin(struct guard *guard, lua_State *root, unsigned slack);
enum verdict guard_end(struct guard *guard);
/* By how much the last resume has made the heap grow. */
size_t guard_growth_bytes(const struct guard *guard);

/* For C functions that a script calls. Both raise if the step is past a limit; the second first counts
 * memory that the step holds outside Lua. */
void guard_check(lua_State *L);
void guard_charge(lua_State *L, size_t bytes);
/* Raises now if the step would be past its limit with this much more, and so before that is spent. */
void guard_foresee(lua_State *L, int64_t bytes);
/* guard_check for the turns of a quick loop, which needs it only now and then. */
static inline void guard_pace(lua_State *L, uint64_t turn) {
    if (UNLIKELY(turn % 256 == 255)) guard_check(L);
}

/* After a verdict: "file:line: " of where the script was stopped, or "" if that is not known. What a
 * stopped script raises says nothing, and passes no message handler. */
const char *guard_where(const struct guard *guard);
/* Differs from one guard_begin to the next. */
uint64_t guard_serial(const struct guard *guard);

/* lua_resume and lua_resetthread for a script's own coroutines, which the guard has to follow. */
int guard_resume(lua_State *L, lua_State *coroutine, int arguments, int *results);
int guard_reset(lua_State *L, lua_State *coroutine);
/* A spoiled coroutine must never be resumed or reset. A verdict spoils those that it stops. */
void guard_spoil(lua_State *coroutine);
bool guard_is_spoiled(lua_State *coroutine);

/* Finds the nearest frame of a script, and fills in its source and line. */
bool guard_find_script(lua_State *L, lua_Debug *frame);

#endif
