/* Takes the requests of bridges to their far sides, on a thread of its own. It is the only place that has
 * their tokens. */
#ifndef STEMMA_EFFECTS_BRIDGE_FERRY_H
#define STEMMA_EFFECTS_BRIDGE_FERRY_H

#include "effects/effects.h"

struct ferry *ferry_open(const struct effects *effects);
/* Drops what is under way, unanswered. */
void ferry_close(struct ferry *ferry);
/* Takes the errand. Any thread may call it. */
void ferry_take(struct ferry *ferry, struct errand *errand);

#endif
