/* What the files of the loader share. Any of these may raise. */
#ifndef STEMMA_BEHAVIOUR_LOADER_PARTS_H
#define STEMMA_BEHAVIOUR_LOADER_PARTS_H

#include "behaviour/loader.h"
#include "behaviour/sandbox.h"

/* One load of one file, with all that it requires. It is a userdata, which `require` and stemma.process
 * have as their upvalue. */
struct load {
    const struct files *files; /* NULL once it is over. */
    struct buffer *text;       /* The caller's, for reading files into. */
};
#define LOAD lua_upvalueindex(1)

/* Its user values, all tables. */
enum load_part {
    LOAD_GLOBALS = 1,
    LOAD_TEXTS,     /* By file. */
    LOAD_MODULES,   /* What `require` gives, by file, and for "stemma". */
    LOAD_STACK,     /* The files whose top level is running, outermost first. */
    LOAD_LATER,     /* {file, module, ...} for each file: what its functions require. */
    LOAD_USES,      /* By file: the globals that its functions use, each with a line. */
    LOAD_PROCESSES, /* By name; see below. */
    LOAD_PARTS = LOAD_PROCESSES,
};

/* Pushes the part, and returns its index. */
static inline int load_push(lua_State *L, int load, enum load_part part) {
    lua_getiuservalue(L, load, (int)part);
    return lua_gettop(L);
}

/* Loads a file, and then what functions would require later. Every error is a string that names a file. */
void loader_run_entry(lua_State *L, int load, const char *file);
int loader_require(lua_State *L);
/* The position of a file in the stack, or 0. */
lua_Integer loader_find_running(lua_State *L, int load, const char *file);

/* stemma.process. It records {file, place = "file:line", traits, keep_ms, store, fields, on, query, when},
 * where the last four are the backings of the tables that the script gets. */
int loader_define_process(lua_State *L);
/* These take the index of such a record. The second pushes what loader_load gives. */
uint32_t loader_traits(lua_State *L, int process);
void loader_push_program(lua_State *L, int process);

#endif
