#include "cli/serve_token.h"

#include <glib.h>

#include "api/tokens.h"
#include "host/request.h"

static int fail(GError *failure, struct error *error) {
    error_set(error, STEMMA_UNAVAILABLE, "the server's token: %s", failure->message);
    g_error_free(failure);
    return STEMMA_UNAVAILABLE;
}

static int make(const char *file, char **token, struct error *error) {
    struct token_secret secret;
    GError *failure = NULL;
    if (tokens_random_secret(&secret, error)) return (int)error->code;
    *token = g_strconcat(secret.text, "\n", NULL);
    GFileSetContentsFlags whole = G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE;
    return g_file_set_contents_full(file, *token, -1, whole, 0600, &failure) ? 0 : fail(failure, error);
}

int serve_token_find(struct node *node, char **token, struct bytes *root, struct error *error) {
    const char *given = g_getenv("STEMMA_TOKEN");
    char *file = g_build_filename(node->settings.data, "token", NULL);
    bool is_given = given && *given;
    GError *failure = NULL;
    int rc = 0;
    *token = NULL;
    if (is_given)
        *token = g_strdup(given);
    else if (!g_file_test(file, G_FILE_TEST_EXISTS))
        rc = make(file, token, error);
    else if (!g_file_get_contents(file, token, NULL, &failure))
        rc = fail(failure, error);
    if (rc == 0 && !is_given && tokens_has_revoked(node->tokens, bytes_of(g_strstrip(*token)))) {
        g_clear_pointer(token, g_free);
        rc = make(file, token, error);
    }
    if (rc == 0 && !request_fits_header(bytes_of(g_strstrip(*token))))
        rc = error_set(error, STEMMA_BAD_VALUE, "%s must hold a token: one line of printable ASCII",
                       is_given ? "STEMMA_TOKEN" : file);
    bool is_shared = !is_given && node->store->commons;
    if (rc == 0) *root = is_shared ? NO_BYTES : bytes_of(*token);
    if (rc == 0 && is_shared) rc = tokens_enrol(node, bytes_of(*token), error);
    g_free(file);
    return rc;
}
