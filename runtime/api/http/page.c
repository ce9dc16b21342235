#include "api/http/page.h"

#include "api/http/openapi.h"
#include "api/http/portal.h"
#include "api/http/route.h"
#include "api/metrics.h"

static void write_health(struct node *node, struct bytes path, struct reply *reply) {
    (void)path;
    struct error error;
    reply->type = "application/json";
    buffer_add(&reply->body, BYTES("{\"status\":\"ok\"}"));
    /* The cause is for the log, and not for whoever asks without a token. */
    if (engine_check_store(node->engine, &error))
        reply_error(reply, REPLY_JSON,
                    &(struct error){STEMMA_UNAVAILABLE, "the store is away, or has failed"});
}

static void write_metrics(struct node *node, struct bytes path, struct reply *reply) {
    (void)path;
    struct error error;
    reply->type = "text/plain; version=0.0.4; charset=utf-8";
    if (metrics_write_text(node, &reply->body, &error)) reply_error(reply, REPLY_JSON, &error);
}

static const struct page pages[] = {
    {"/", PAGE_OPEN, false, portal_write},
    {"/portal/*", PAGE_OPEN, false, portal_write},
    {"/metrics", PAGE_WHOLE, true, write_metrics},
    {"/healthz", PAGE_OPEN, false, write_health},
    {ROUTE_PREFIX "openapi.json", PAGE_TOKEN, true, openapi_write},
};

const struct page *page_find(struct bytes path) {
    for (const struct page *page = pages; page < pages + COUNT_OF(pages); page++) {
        struct bytes wanted = bytes_of(page->path), given = path;
        if (wanted.data[wanted.size - 1] == '*' && path.size >= --wanted.size) given.size = wanted.size;
        if (bytes_equal(wanted, given)) return page;
    }
    return NULL;
}
