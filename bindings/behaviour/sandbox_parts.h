/* What the files of the sandbox share with each other, and with freezing. */
#ifndef STEMMA_BEHAVIOUR_SANDBOX_PARTS_H
#define STEMMA_BEHAVIOUR_SANDBOX_PARTS_H

#include "behaviour/sandbox.h"

/* Each changes the stock library on top of the stack; the first two take the base library. */
void sandbox_fit_next(lua_State *L);
void sandbox_fit_metatables(lua_State *L);
void sandbox_fit_string(lua_State *L);
void sandbox_fit_table(lua_State *L);
void sandbox_fit_math(lua_State *L);
void sandbox_fit_os(lua_State *L);
void sandbox_fit_coroutine(lua_State *L);

/* Replaces a function of the library on top by `wrapper`, which can go on to it with sandbox_call_stock. */
void sandbox_wrap(lua_State *L, const char *name, lua_CFunction wrapper);
static inline int sandbox_call_stock(lua_State *L) { return lua_tocfunction(L, lua_upvalueindex(1))(L); }
/* The wrapper for a stock function that reads every byte of any number of arguments, unchecked. */
int sandbox_call_bounded(lua_State *L);
/* Removes the functions, up to a NULL, from the library on top. */
void sandbox_remove(lua_State *L, const char *const *names);
/* Pushes a table that is weak as `mode` says. */
void sandbox_push_weak(lua_State *L, const char *mode);

/* A C closure that changes as it is called has this address as its first upvalue. Freezing clears that,
 * and sandbox_check_cursor then raises: else instances could share what it remembers. */
extern const char sandbox_cursor_key;
void sandbox_check_cursor(lua_State *L, const char *what);
_Noreturn void sandbox_refuse_shared(lua_State *L, const char *what);

/* If the metatable at `index` is the private copy of a script's table, makes it match that table for the
 * last time, and pushes that table. */
bool sandbox_settle_metatable(lua_State *L, int index);

static inline struct bytes sandbox_check_text(lua_State *L, int index) {
    struct bytes text;
    text.data = luaL_checklstring(L, index, &text.size);
    return text;
}

/* The index of the table that holds the contents of the one at `index`; it may push that. */
static inline int sandbox_contents(lua_State *L, int index) {
    return value_open_proxy(L, index) ? lua_gettop(L) : index;
}

#endif
