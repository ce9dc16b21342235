/* What the table of tokens shares with the operation that manages them. */
#ifndef STEMMA_API_TOKENS_PARTS_H
#define STEMMA_API_TOKENS_PARTS_H

#include <glib.h>
#include <openssl/sha.h>

#include "api/tokens.h"

enum { ID_DIGITS = 16 };

/* Stored. Release 0.1.0 revoked a token alone. */
enum revocation { REVOKED_NOT, REVOKED_ALONE, REVOKED_WITH_OFFSPRING };

struct digest {
    char digits[2 * SHA256_DIGEST_LENGTH + 1];
};

struct token {
    struct grant grant;
    struct digest digest;
    char id[ID_DIGITS + 1];
    char *prefix, *label, *maker;
    int64_t created_ms;
    bool of_node;
    enum revocation revoked; /* It stays, or a repeat of the request that made it would bring it back. */
};

struct digest tokens_digest_of(struct bytes secret);
const struct token *tokens_look_up(struct tokens *tokens, const struct digest *digest, bool *revoked);
int tokens_make_secret(const struct arguments *arguments, struct token_secret *secret, struct error *error);
int tokens_save(struct node *node, const struct token *token, struct bytes prefix, struct bytes label,
                struct error *error);
/* Those within `top`, oldest first. The caller frees the array. */
GPtrArray *tokens_gather(struct tokens *tokens, struct bytes top, bool also_revoked);

#endif
