/* The input is a pattern, a replacement and a subject. The sandbox's matcher answers as Lua's own does. */
#include <lualib.h>

#include "behaviour/sandbox.h"
#include "fuzz.h"

enum { MOST_PATTERN_BYTES = 40, MOST_SUBJECT_BYTES = 40, MOST_DOUBLINGS = 20, REPEAT_DOUBLINGS = 5 };

static const char compare[] =
    "local ours, theirs, pattern, replacement, subject = ...\n"
    "local function matches(string, ...)\n"
    "  local all = {}\n"
    "  for first, second in string.gmatch(...) do all[#all + 1] = first .. '|' .. (second or '') end\n"
    "  return table.concat(all, ',')\n"
    "end\n"
    "local function check(try)\n"
    "  local a, b = table.pack(pcall(try, ours)), table.pack(pcall(try, theirs))\n"
    "  assert(a[1] == b[1] and a.n == b.n)\n"
    "  for i = 2, a[1] and a.n or 0 do assert(a[i] == b[i]) end\n"
    "end\n"
    "local from = #replacement - 3\n"
    "check(function(string) return string.find(subject, pattern) end)\n"
    "check(function(string) return string.find(subject, pattern, from, true) end)\n"
    "check(function(string) return string.match(subject, pattern, from) end)\n"
    "check(function(string) return string.gsub(subject, pattern, replacement) end)\n"
    "check(function(string) return matches(string, subject, pattern) end)\n";

/* Leaves the comparison, our library and Lua's on the stack. */
static struct machine *open_machine(void) {
    struct machine *machine = machine_open(&LIMITS_DEFAULT);
    lua_State *L = machine->L;
    lua_settop(L, 0);
    luaL_requiref(L, "base", luaopen_base, false);
    luaL_requiref(L, "table", luaopen_table, true);
    lua_settop(L, 0);
    assert(luaL_loadstring(L, compare) == LUA_OK);
    sandbox_push_globals(L);
    lua_getfield(L, -1, "string");
    lua_remove(L, -2);
    lua_pushcfunction(L, luaopen_string);
    lua_call(L, 0, 1);
    return machine;
}

/* Lua's own matcher cannot be stopped, and takes time that is exponential in the repeats and options. */
static bool is_quick(struct bytes pattern, struct bytes subject) {
    size_t doublings = 0;
    for (const char *at = pattern.data; at < pattern.data + pattern.size; at++)
        doublings += *at && strchr("*+-", *at) ? REPEAT_DOUBLINGS : *at == '?';
    return doublings <= MOST_DOUBLINGS && pattern.size <= MOST_PATTERN_BYTES &&
           subject.size <= MOST_SUBJECT_BYTES;
}

void fuzz_one(struct bytes input) {
    static struct machine *machine;
    if (!machine) machine = open_machine();
    lua_State *L = machine->L;
    struct bytes pattern = fuzz_take_line(&input), replacement = fuzz_take_line(&input);
    if (!is_quick(pattern, input)) return;
    for (int i = 1; i <= 3; i++) lua_pushvalue(L, i);
    lua_pushlstring(L, pattern.data, pattern.size);
    lua_pushlstring(L, replacement.data, replacement.size);
    lua_pushlstring(L, input.data, input.size);
    assert(lua_pcall(L, 5, 0, 0) == LUA_OK);
}
