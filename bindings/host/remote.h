/* A server, as an endpoint: MessagePack over one HTTP connection, which is made when first needed.
 * A request that changes something, and that may have arrived, is never sent again without an idempotency
 * key; its error is then `unknown_outcome`. Threads: one at a time. */
#ifndef STEMMA_HOST_REMOTE_H
#define STEMMA_HOST_REMOTE_H

#include <curl/curl.h>

#include "host/endpoint.h"

#define REMOTE_URL "http://127.0.0.1:7420"
#define REMOTE_DATA "stemma-data"

/* What is NULL comes from STEMMA_URL, STEMMA_TOKEN and STEMMA_CA_FILE, or else from the defaults. */
struct remote_address {
    const char *url, *token;
    const char *ca_file; /* More authorities to trust, for https. */
    const char *data;    /* The server's folder, which has the token. */
};

struct remote {
    struct endpoint endpoint;
    CURL *curl;
    char *url, *token, *ca_file;
    struct error no_token; /* Why there is none. */
    /* If set, it is called at least once a second during a request, and gives it up by returning false. */
    bool (*keep_waiting)(void *context);
    void *context;
};

int remote_open(struct remote *remote, const struct remote_address *address, struct error *error);

#endif
