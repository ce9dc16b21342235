/* Performs an operation and prints its answer, whole, in pages or as it grows. Each returns the exit status,
 * and has then printed any error. */
#ifndef STEMMA_CLI_PRESENT_H
#define STEMMA_CLI_PRESENT_H

#include "host/endpoint.h"

struct presentation {
    struct endpoint *endpoint;
    const struct operation *operation;
    struct buffer *arguments; /* A packed map, whose `after` moves on. */
    bool json;
};

/* Whether the operation's `after` is the path at which a page ended. */
bool present_has_pages(const struct operation *operation);
/* Whether the answer is what a user's code returned. */
bool present_is_value(const struct operation *operation, struct bytes arguments);

/* If the answer is a full page, it says how to get the next. */
int present_once(const struct presentation *presentation);
int present_all_pages(const struct presentation *presentation);
/* Goes on until an entry says that it is the last, or until Ctrl-C. As JSON, each entry is a line. */
int present_following(const struct presentation *presentation);

#endif
