#include "cli/serve_token.h"

#include <glib.h>

#include "api/tokens.h"
#include "host/request.h"

static int fail(GError *failure, struct error *error) {
    error_set(error, STEMMA_UNAVAILABLE, "the server's token: %s", failure->message);
    g_error_free(failure);
    return STEMMA_UNAVAILABLE;
}

/* Leaves a file that holds a token which is still good. */
static int renew(struct node *node, const char *file, struct error *error) {
    char *old = NULL;
    bool is_revoked = g_file_get_contents(file, &old, NULL, NULL) &&
                      tokens_has_revoked(node->tokens, bytes_of(g_strstrip(old)));
    g_free(old);
    if (!is_revoked && g_file_test(file, G_FILE_TEST_EXISTS)) return 0;
    struct token_secret secret;
    GError *failure = NULL;
    if (tokens_random_secret(&secret, error)) return (int)error->code;
    char *line = g_strconcat(secret.text, "\n", NULL);
    GFileSetContentsFlags whole = G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE;
    int rc = g_file_set_contents_full(file, line, -1, whole, 0600, &failure) ? 0 : fail(failure, error);
    g_free(line);
    return rc;
}

static int trim(char *token, const char *source, struct bytes *trimmed, struct error *error) {
    *trimmed = bytes_of(g_strstrip(token));
    if (request_fits_header(*trimmed)) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%s must hold a token: one line of printable ASCII", source);
}

int serve_token_find(struct node *node, char **token, struct bytes *root, struct error *error) {
    const char *given = g_getenv("STEMMA_TOKEN");
    *token = NULL;
    if (given && *given) return trim(*token = g_strdup(given), "STEMMA_TOKEN", root, error);
    char *file = g_build_filename(node->settings.data, "token", NULL);
    GError *failure = NULL;
    int rc = renew(node, file, error);
    if (rc == 0)
        rc = g_file_get_contents(file, token, NULL, &failure) ? trim(*token, file, root, error)
                                                              : fail(failure, error);
    if (node->store->commons) *root = NO_BYTES;
    g_free(file);
    return rc;
}
