/* The tokens that a node has minted. The store has a note for each, under the SHA-256 of its secret.
 * Ownership: a grant lasts as long as the tokens do, also once it is revoked. Threads: any. */
#ifndef STEMMA_API_TOKENS_H
#define STEMMA_API_TOKENS_H

#include "api/grant.h"

#define TOKENS_PREFIX "stemma_"

struct token_secret {
    char text[72];
};

int tokens_open(struct store *store, struct tokens **opened, struct error *error);
/* Takes in what other nodes have made or revoked. */
int tokens_refresh(struct tokens *tokens, struct store *store, struct error *error);
void tokens_close(struct tokens *tokens);

/* NULL if there is no such token, or it is revoked. `root` has every right, unless it is empty. */
const struct grant *tokens_admit(struct tokens *tokens, struct bytes root, struct bytes secret);
bool tokens_has_revoked(struct tokens *tokens, struct bytes secret);
/* Makes a node's own token good on all nodes, as `root` is, until it is revoked. If the node has
 * started, all know it by the time that this returns. */
int tokens_enrol(struct node *node, struct bytes secret, struct error *error);
int tokens_random_secret(struct token_secret *secret, struct error *error);

#endif
