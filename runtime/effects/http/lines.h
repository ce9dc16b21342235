/* The places that each host has for tries in flight, and the line of errands that wait for one.
 * Threads: one. */
#ifndef STEMMA_EFFECTS_HTTP_LINES_H
#define STEMMA_EFFECTS_HTTP_LINES_H

#include <glib.h>

#include "effects/effects.h"

struct host;

struct lines {
    const struct effects *effects;
    GHashTable *hosts, *waiters; /* By name and port, and by the errand's key. */
    struct link *cleared;        /* Waiters that have a place, and may leave. */
    bool holds;                  /* Since FETCH_HOLD. */
};

void lines_open(struct lines *lines, const struct effects *effects);
void lines_close(struct lines *lines);

/* Gives the host at which the errand now has a place. Or takes the errand, and gives NULL. */
struct host *lines_enter(struct lines *lines, struct errand *errand, const char *name, const char *port);
void lines_leave(struct lines *lines, struct host *host);
/* For every order but FETCH_SEND. */
void lines_obey(struct lines *lines, const struct envelope *order);
/* An errand that has waited, and now has a place at `host`; or NULL. */
struct errand *lines_next(struct lines *lines, struct host **host);

#endif
