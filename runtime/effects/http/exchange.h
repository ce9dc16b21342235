/* One try of an HTTP call, through all its redirects, apart from how its bytes travel. It is the only place
 * that has a secret's value.
 * Threads: one at a time. */
#ifndef STEMMA_EFFECTS_HTTP_EXCHANGE_H
#define STEMMA_EFFECTS_HTTP_EXCHANGE_H

#include <curl/curl.h>
#include <glib.h>

#include "base/tree.h"
#include "effects/effects.h"

struct header {
    char *name, *value;
    bool is_private; /* It goes to no other origin. */
};

struct exchange {
    const struct effects *effects;
    struct errand *errand;
    bool idempotent;

    /* The present request. libcurl owns the texts of its URL. */
    char method[32];
    CURLU *url;
    char *host, *port, *scheme;
    struct buffer given_url; /* The text that `url` was parsed from; empty after a redirect or an error. */
    bool url_is_new;         /* Until a transfer has taken note. */
    GArray *headers;
    struct buffer body;
    bool has_body, body_is_private;
    GPtrArray *secrets; /* Each form in which a secret has left, and then what to show in its place. */
    unsigned redirects;

    /* Its response. */
    long status;
    GArray *fields; /* Of headers, with their names in lower case. */
    struct buffer content;
    size_t field_bytes;
    guint last_field; /* The index of the one that was last added to. */

    struct error error;
    bool sent;       /* A server may have acted on it. */
    bool is_passing; /* The error. */
};

/* One serves for try after try, and keeps its memory and its parsed URL for the next. */
void exchange_open(struct exchange *exchange, const struct effects *effects);
void exchange_close(struct exchange *exchange);

/* Takes the errand, and fills in its secrets. Like the rest, it leaves any error in the exchange. */
void exchange_begin(struct exchange *exchange, struct errand *errand);
/* After a response: true if it is a redirect, and the request is now the next to make. */
bool exchange_redirect(struct exchange *exchange);
/* Answers the errand, and then clears: it frees that, and forgets the try. */
void exchange_finish(struct exchange *exchange, bool attended);
void exchange_clear(struct exchange *exchange);

/* Both are false past the limit on a response's size. A value with no name is dropped, unless it begins with
 * a blank: then it is a folded line of the last. */
bool exchange_add_field(struct exchange *exchange, struct bytes name, struct bytes value);
bool exchange_add_content(struct exchange *exchange, struct bytes content);
/* The answer has not come, for a reason that may pass. */
void exchange_lose(struct exchange *exchange, enum error_code code, const char *reason);

/* Whether the text holds one of the secrets that have left. */
bool exchange_has_secret(const struct exchange *exchange, struct bytes text);
/* NULL if there is none. */
struct header *exchange_find(const GArray *headers, const char *name);
/* Appends {body, json?}, and gives how many fields those are. */
size_t exchange_pack_content(const struct exchange *exchange, const GArray *headers, struct bytes content,
                             struct buffer *out);

/* stand_in.c: makes the whole try with the stand-in. */
void exchange_pretend(struct exchange *exchange);

#endif
