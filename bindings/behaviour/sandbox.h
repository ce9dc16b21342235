/* The standard library that scripts get: repeatable, bounded, and with no way out or between instances.
 * Like Lua's own, its functions raise plain strings. */
#ifndef STEMMA_BEHAVIOUR_SANDBOX_H
#define STEMMA_BEHAVIOUR_SANDBOX_H

#include <lauxlib.h>

#include "behaviour/machine.h"

/* A metatable that holds `true` under this address keeps `rawset` from its tables. */
extern const char sandbox_sealed_key;

/* Builds and freezes the library, once for a machine. */
void sandbox_open(lua_State *L);
/* Pushes a new, writable table of globals, which has everything but `require`. */
void sandbox_push_globals(lua_State *L);
/* Pushes a new, writable copy of what library_push gives; the tables in it are frozen. */
void sandbox_push_stemma(lua_State *L);

/* Pushes the function of a source text, with the table at `globals` as its _ENV, or else an error message,
 * and returns false. */
bool sandbox_compile(lua_State *L, struct bytes text, const char *chunk_name, int globals);
/* Rewords the message on top if it is Lua's for a text that begins with an escape byte. */
void sandbox_explain_escape(lua_State *L);
/* Raises a string, after "file:line: " of the nearest script. The format is lua_pushfstring's. */
_Noreturn void sandbox_raise(lua_State *L, const char *format, ...);
/* Pushes what a script's `tostring` gives. */
struct bytes sandbox_to_text(lua_State *L, int index);
/* Pushes a list of a plain table's keys, in the order of `pairs`, and returns their count. */
lua_Integer sandbox_push_keys(lua_State *L, int table);
/* The same, but the count is negative unless the keys are just 1 to that count. */
lua_Integer sandbox_push_signed_keys(lua_State *L, int table);

#endif
