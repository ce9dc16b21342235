/* A node in this process as a Lua object: the operations, and its clock, crashes and restarts. */
#ifndef STEMMA_HOST_KIT_H
#define STEMMA_HOST_KIT_H

#include "host/handle.h"
#include "host/local.h"

struct kit {
    struct handle handle;
    struct local local;
};

/* Pushes one that is not open yet. */
struct kit *kit_push(lua_State *L);
/* Nothing runs until node_start. */
int kit_open(struct kit *kit, const struct settings *settings, struct listener listener, struct error *error);

int kit_new(lua_State *L); /* stemma.testing.new(settings) */

#endif
