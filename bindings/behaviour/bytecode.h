/* What can be told of a Lua 5.4 function, and of those inside it, without running it. */
#ifndef STEMMA_BEHAVIOUR_BYTECODE_H
#define STEMMA_BEHAVIOUR_BYTECODE_H

#include <lua.h>

#include "base/buffer.h"

enum { BYTECODE_MAX_UPVALUES = 256 };

/* Upvalues are the outermost function's, numbered from 1. A line is 0 where there is no such place. */
struct bytecode_facts {
    /* The first assignment to an upvalue, or to a named field of one. */
    int write_line, written_upvalue;
    char written_field[48]; /* Empty for the upvalue itself. */
    /* An a.b.c... so long that Lua, before 5.4.7, overflows the C stack when an error has to name it. */
    int long_chain_line;
};

/* Reads the Lua function on top of the stack. Unless `modules` is 0, appends to the list at that index
 * every literal name that an inner function passes to `require`; and the table after that list gets, for each
 * global that one uses without testing it, the first such line. It may raise. */
void bytecode_read(lua_State *L, struct bytecode_facts *facts, int modules);
/* Whether the Lua function on top does nothing with its first parameter but to read its named fields, and to
 * call those of its methods that are `trusted`. It may raise. */
bool bytecode_only_reads_self(lua_State *L, bool (*trusted)(struct bytes method));

#endif
