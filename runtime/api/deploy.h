/* The client's half of a deploy to a server. */
#ifndef STEMMA_API_DEPLOY_H
#define STEMMA_API_DEPLOY_H

#include "core/behaviour.h"

/* Appends to `sources` a map by file name of what a deploy of this file or folder reads, and of nothing else.
 * `entry` is as for the operation, or empty. If one file alone is to be loaded, `only` gets its name. */
int deploy_collect(const struct behaviour *behaviour, struct bytes place, struct bytes entry,
                   struct buffer *sources, struct buffer *only, struct error *error);

#endif
