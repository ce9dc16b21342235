/* One request of an exchange, on a handle of libcurl's. */
#ifndef STEMMA_EFFECTS_HTTP_TRANSFER_H
#define STEMMA_EFFECTS_HTTP_TRANSFER_H

#include "effects/http/exchange.h"

struct transfer {
    struct exchange exchange;
    struct link link;
    struct host *host; /* The fetcher's. */
    CURL *handle;
    struct curl_slist *lines;
    int64_t left_ms;
    bool begun, has_allowed; /* The present request, and whether any of its addresses was allowed. */
    bool has_head;           /* Its response has come as far as the empty line. */
    struct error refusal;
    char trouble[CURL_ERROR_SIZE];
};

struct transfer *transfer_new(const struct effects *effects);
void transfer_free(struct transfer *transfer);
/* Sets `handle` up for the exchange's present request. False if that is refused. */
bool transfer_prepare(struct transfer *transfer);
/* Notes in the exchange how it went. */
void transfer_end(struct transfer *transfer, CURLcode result);

#endif
