/* The socket that a server listens on. */
#ifndef STEMMA_API_HTTP_LISTEN_H
#define STEMMA_API_HTTP_LISTEN_H

#include <netdb.h>

#include "base/error.h"

struct listening {
    int socket;
    char address[NI_MAXHOST + 16]; /* HOST:PORT, in numbers, with the port that it got. */
};

/* `text` is "HOST:PORT", "[::1]:PORT", ":PORT" for every interface, or "PORT" for loopback; port 0 is any
 * that is free. `bad_value` if it is none, or, without `beyond_loopback`, if other machines could reach it.
 * The caller frees the address with freeaddrinfo. */
int listen_resolve(const char *text, bool beyond_loopback, struct addrinfo **address, struct error *error);
int listen_open(const struct addrinfo *address, struct listening *listening, struct error *error);

#endif
