/* The token that has every right on a server. */
#ifndef STEMMA_CLI_SERVE_TOKEN_H
#define STEMMA_CLI_SERVE_TOKEN_H

#include "api/node.h"

/* STEMMA_TOKEN, or else the one in the data folder, which is made if it is missing or revoked. The caller
 * frees it with g_free. `root` is the same, but empty for the second in a cluster: see tokens_enrol. */
int serve_token_find(struct node *node, char **token, struct bytes *root, struct error *error);

#endif
