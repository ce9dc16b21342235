/* Where operations are performed: a node in this process, or a server. */
#ifndef STEMMA_HOST_ENDPOINT_H
#define STEMMA_HOST_ENDPOINT_H

#include "api/key.h"

/* An argument that every operation which changes something takes beside its own. */
#define ENDPOINT_KEY KEY_ARGUMENT

struct endpoint {
    /* Like operation_perform. */
    bool (*perform)(struct endpoint *, const struct operation *, struct bytes arguments, struct buffer *out);
    void (*close)(struct endpoint *);
};

#endif
