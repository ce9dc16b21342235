/* Makes the tries of HTTP calls, all on one thread, and a limited number at a time for each host. */
#ifndef STEMMA_EFFECTS_HTTP_FETCHER_H
#define STEMMA_EFFECTS_HTTP_FETCHER_H

#include "effects/effects.h"

struct fetcher *fetcher_open(const struct effects *effects);
/* Drops what is in flight, unanswered. */
void fetcher_close(struct fetcher *fetcher);
/* As in struct outside; it takes the errand. */
bool fetcher_take(struct fetcher *fetcher, struct errand *errand);
void fetcher_set_off(struct fetcher *fetcher);
void fetcher_attend(struct fetcher *fetcher);

#endif
