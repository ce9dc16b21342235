/* A server as a Lua object, with a method for each operation. */
#ifndef STEMMA_HOST_CLIENT_H
#define STEMMA_HOST_CLIENT_H

#include "host/handle.h"
#include "host/remote.h"

struct client {
    struct handle handle;
    struct remote remote;
};

/* Pushes one that is not open yet. */
struct client *client_push(lua_State *L);
int client_open(struct client *client, const struct remote_address *address, struct error *error);

int client_connect(lua_State *L); /* stemma.client.connect(url, token, options) */

#endif
