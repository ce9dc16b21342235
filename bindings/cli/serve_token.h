/* The token that has every right on a server. */
#ifndef STEMMA_CLI_SERVE_TOKEN_H
#define STEMMA_CLI_SERVE_TOKEN_H

#include "base/error.h"

/* STEMMA_TOKEN, or else the one in the data folder, which is made if need be. Hold the folder's lock.
 * The caller frees it with g_free. */
int serve_token_find(const char *data, char **token, struct error *error);

#endif
