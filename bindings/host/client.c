#include "host/client.h"

#include "behaviour/library.h"
#include "base/quote.h"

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

static const char *optional_ca_file(lua_State *L, int options) {
    if (lua_isnoneornil(L, options)) return NULL;
    if (!lua_istable(L, options)) library_raise_type(L, options, "the options of connect", "a table");
    const char *file = NULL;
    for (lua_pushnil(L); lua_next(L, options); lua_pop(L, 1)) {
        struct bytes name = library_check_text(L, lua_gettop(L) - 1, "the name of an option");
        if (!bytes_equal(name, BYTES("ca_file")))
            value_raise(L, STEMMA_BAD_VALUE, "connect has no option %s; it takes ca_file",
                        quote_text(name).text);
        file = optional_text(L, lua_gettop(L), "ca_file");
    }
    return file;
}

int client_connect(lua_State *L) {
    struct remote_address address = {.url = optional_text(L, 1, "the URL of connect"),
                                     .token = optional_text(L, 2, "the token of connect"),
                                     .ca_file = optional_ca_file(L, 3)};
    struct error error;
    if (client_open(client_push(L), &address, &error)) value_raise_error(L, &error);
    return 1;
}
