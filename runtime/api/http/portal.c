#include "api/http/portal.h"

#include <glib.h>

#include "base/embedded.h"
#include "base/quote.h"

#define FOLDER "runtime/api"

/* With Trusted Types required and no policy allowed, a script cannot turn text into markup even by mistake.
 */
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

/* clang-format off */
static const char *const headers[] = {
    "Content-Security-Policy", policy,
    "X-Content-Type-Options", "nosniff",
    "Referrer-Policy", "no-referrer",
    "Cache-Control", "no-cache",
    NULL,
};
/* clang-format on */

static const char *type_of(const char *name) {
    if (g_str_has_suffix(name, ".js")) return "text/javascript; charset=utf-8";
    if (g_str_has_suffix(name, ".css")) return "text/css; charset=utf-8";
    return g_str_has_suffix(name, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

void portal_write(struct node *node, struct bytes path, struct reply *reply) {
    (void)node;
    struct bytes wanted = path.size == 1 ? BYTES("/portal/index.html") : path;
    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        if (!g_str_has_prefix(file->name, FOLDER) ||
            !bytes_equal(bytes_of(file->name + strlen(FOLDER)), wanted))
            continue;
        reply->type = type_of(file->name);
        reply->headers = headers;
        buffer_append(&reply->body, file->data, file->size);
        return;
    }
    struct error error;
    error_set(&error, STEMMA_NOT_FOUND, "there is nothing at %s; the portal is at /", quote_text(path).text);
    reply_error(reply, REPLY_JSON, &error);
}
