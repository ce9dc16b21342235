#include "host/client.h"

#include "behaviour/library.h"

struct client *client_push(lua_State *L) {
    return handle_push(L, "stemma.Client", sizeof(struct client), NULL);
}

int client_open(struct client *client, const struct remote_address *address, struct error *error) {
    int rc = remote_open(&client->remote, address, error);
    if (rc == 0) client->handle.endpoint = &client->remote.endpoint;
    return rc;
}

static const char *optional_text(lua_State *L, int index, const char *what) {
    return lua_isnoneornil(L, index) ? NULL : library_check_text(L, index, what).data;
}

int client_connect(lua_State *L) {
    struct remote_address address = {.url = optional_text(L, 1, "the URL of connect"),
                                     .token = optional_text(L, 2, "the token of connect")};
    struct error error;
    if (client_open(client_push(L), &address, &error)) value_raise_error(L, &error);
    return 1;
}
