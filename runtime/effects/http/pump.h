/* Drives libcurl by its sockets, so that it looks only at the transfers that have news.
 * Threads: one, but for pump_wake. */
#ifndef STEMMA_EFFECTS_HTTP_PUMP_H
#define STEMMA_EFFECTS_HTTP_PUMP_H

#include <curl/curl.h>
#include <glib.h>

struct pump {
    CURLM *multi;
    int bell;
    GArray *watched, *ready; /* Of struct pollfd. The bell is the first that is watched. */
};

void pump_open(struct pump *pump);
/* Once no transfer is left in it. */
void pump_close(struct pump *pump);
/* Sleeps until a transfer can go on, or until pump_wake, and moves those that can. */
void pump_run(struct pump *pump);
void pump_wake(const struct pump *pump);

#endif
