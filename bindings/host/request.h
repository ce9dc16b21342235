/* An operation's arguments as the parts of an HTTP request: the reverse of api/http/route.h. */
#ifndef STEMMA_HOST_REQUEST_H
#define STEMMA_HOST_REQUEST_H

#include "api/operation.h"

struct request {
    struct buffer target; /* The URL's path and query; terminated. */
    struct buffer body;
    char *key; /* The idempotency key, or NULL. */
};

/* Reads the files of a deploy that names a path. The caller frees the request, also after an error. */
int request_make(struct request *request, const struct operation *operation, struct bytes arguments,
                 struct error *error);
void request_free(struct request *request);
/* Whether it is all printable ASCII, and so cannot end one header and begin another. */
bool request_fits_header(struct bytes text);

#endif
