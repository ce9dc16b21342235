/* The paths that the runtime's own answers and errors mention. Users' values in them stay as they are. */
#ifndef STEMMA_BASE_MENTION_H
#define STEMMA_BASE_MENTION_H

#include "base/tree.h"

enum mention_part { MENTION_ANSWER, MENTION_ERROR, MENTION_PATHS, MENTION_NONE };

/* Appends what is to stand for the path. */
typedef void (*mention_writer)(const void *context, struct bytes path, struct buffer *out);

/* Takes a checked value off the front of `rest`, and appends it with each path that it mentions written anew.
 */
void mention_pack(struct buffer *out, struct bytes *rest, enum mention_part part, mention_writer write,
                  const void *context);
/* The same for a packed answer, with "(hidden)" for each path that is neither above nor within the prefix. */
void mention_censor(struct bytes prefix, struct bytes answer, struct buffer *out);

#endif
