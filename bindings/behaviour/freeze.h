/* Makes what a file has built read-only, since all instances share it. A table is hollowed, in place, into
 * a proxy with a metatable of its own; its backing keeps the metatable that it had. Any of these may raise.
 */
#ifndef STEMMA_BEHAVIOUR_FREEZE_H
#define STEMMA_BEHAVIOUR_FREEZE_H

#include <lua.h>
#include <stdbool.h>

/* Freezes the value and all that can be reached from it, but for what is behind proxies. Raises, with file
 * and line, if a function among these can be seen to write to any of it. */
void freeze_all(lua_State *L, int index);
/* Of a table. */
bool freeze_is_frozen(lua_State *L, int index);
/* Raises the error of a write to `what`, such as "the metatable", of a frozen table. */
_Noreturn void freeze_refuse(lua_State *L, const char *what);
/* Sets every field of one table in another, raw. */
void freeze_copy_fields(lua_State *L, int from, int to);

#endif
