/* A node in this process as a Lua object: the operations, and its clock, crashes and restarts. */
#ifndef STEMMA_HOST_KIT_H
#define STEMMA_HOST_KIT_H

#include "host/handle.h"
#include "host/local.h"

#define KIT "stemma.Node"

struct kit {
    struct handle handle;
    struct local local;
    lua_State *answerer; /* Has the function of answer_http on its stack. */
};

/* Pushes one that is not open yet. */
struct kit *kit_push(lua_State *L);
/* Nothing runs until node_start. */
int kit_open(struct kit *kit, const struct settings *settings, struct listener listener, struct error *error);

int kit_new(lua_State *L); /* stemma.testing.new(settings) */

/* kit_http.c */
int kit_answer_http(lua_State *L); /* node:answer_http(fn) */
int kit_allows(lua_State *L);      /* stemma.testing.allows(allow, host, port, address) */

#endif
