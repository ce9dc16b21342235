/* What the server offers beside operations. Each is a row in page.c, and takes GET and HEAD. */
#ifndef STEMMA_API_HTTP_PAGE_H
#define STEMMA_API_HTTP_PAGE_H

#include "api/http/reply.h"
#include "api/node.h"

enum page_access {
    PAGE_OPEN,  /* To anyone. */
    PAGE_TOKEN, /* To any token. */
    PAGE_WHOLE, /* To a token with no prefix. */
};

/* Fills the reply in, whose body is empty and whose status is 200. `path` is still percent-encoded. */
typedef void page_writer(struct node *node, struct bytes path, struct reply *reply);

struct page {
    const char *path; /* One that ends in "*" stands for all that begin so. */
    enum page_access access;
    bool blocks; /* It is written on a thread of the pool, and not on the loop's. */
    page_writer *write;
};

/* The first that matches, or NULL. */
const struct page *page_find(struct bytes path);

#endif
