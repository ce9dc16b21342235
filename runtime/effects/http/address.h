/* Where an HTTP call may connect to. An address is IPv6, with IPv4 mapped into it. */
#ifndef STEMMA_EFFECTS_HTTP_ADDRESS_H
#define STEMMA_EFFECTS_HTTP_ADDRESS_H

#include <netinet/in.h>

#include "effects/config.h"

/* Whether this can be an entry of `http.allow`. */
bool address_is_rule(struct bytes rule);
bool address_parse(const char *text, struct in6_addr *address);
struct in6_addr address_of_socket(const struct sockaddr *socket);

/* Errors are `refused`. Without an address, which is before the host's name is resolved, it refuses only what
 * no address could make right. */
int address_judge(const struct effects_config *config, const char *host, unsigned port,
                  const struct in6_addr *address, struct error *error);

#endif
