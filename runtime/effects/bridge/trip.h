/* One request of a bridge, on a handle of libcurl's. */
#ifndef STEMMA_EFFECTS_BRIDGE_TRIP_H
#define STEMMA_EFFECTS_BRIDGE_TRIP_H

#include <curl/curl.h>

#include "effects/effects.h"

enum trip_stage { TRIP_PAUSED, TRIP_OUT, TRIP_LINGERING };

struct trip {
    struct link link;
    const struct effects *effects;
    struct errand *errand;
    enum trip_stage stage;
    int64_t due_ms; /* When a pause or a lingering ends. */
    CURL *handle;
    struct curl_slist *lines;
    const char *url, *token;
    struct buffer body, response;
    unsigned requests; /* That have begun to leave. libcurl may make a second. */
    struct error error;
    char trouble[CURL_ERROR_SIZE];
};

/* Sets `handle` up. False if the config will not do. */
bool trip_prepare(struct trip *trip);
/* With `flags` beside its own. The result counts only if it was prepared. */
void trip_answer(struct trip *trip, CURLcode result, uint32_t flags);
void trip_free(struct trip *trip);

#endif
