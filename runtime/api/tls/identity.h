/* A server's certificate and key, for HTTP and STOMP alike. It is GnuTLS's, as libmicrohttpd takes no other.
 * Ownership: counted, so that a connection keeps the one that it began with. Threads: one. */
#ifndef STEMMA_API_TLS_IDENTITY_H
#define STEMMA_API_TLS_IDENTITY_H

#include <gnutls/gnutls.h>
#include <limits.h>

#include "base/error.h"

struct identity_files {
    char certificate[PATH_MAX], key[PATH_MAX];
};

struct identity {
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
    char expires[32]; /* ISO 8601. */
};

/* `bad_value`, with the file and what is wrong with it. */
int identity_load(const struct identity_files *files, struct identity **loaded, struct error *error);
/* Before the session's handshake. Gives a share, to release when the session has ended. */
struct identity *identity_present(struct identity *identity, gnutls_session_t session);
/* Or NULL. */
void identity_release(struct identity *identity);

/* By the first byte that a client has sent. */
static inline bool identity_is_asked_for(char first) { return first == 22; /* A handshake record. */ }

#endif
