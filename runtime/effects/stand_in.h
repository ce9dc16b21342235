#ifndef STEMMA_EFFECTS_STAND_IN_H
#define STEMMA_EFFECTS_STAND_IN_H

#include "base/error.h"

/* While `answer` is set, it gets every HTTP request, and the network none. */
struct stand_in {
    /* Takes {method, url, headers, body, json?}. Appends {status, headers, body or json}, or nothing for an
     * answer that is lost. */
    int (*answer)(void *context, struct bytes request, struct buffer *response, struct error *error);
    void *context;
};

#endif
