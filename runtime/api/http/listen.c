#include "api/http/listen.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "base/quote.h"

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)(const void *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)(const void *)address)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
}

static char *host_of(const char *text, const char *colon) {
    if (!colon) return g_strdup("127.0.0.1");
    if (colon == text) return g_strdup("0.0.0.0");
    size_t brackets = text[0] == '[' && colon[-1] == ']';
    return g_strndup(text + brackets, (size_t)(colon - text) - 2 * brackets);
}

int listen_resolve(const char *text, bool beyond_loopback, struct addrinfo **address, struct error *error) {
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    struct quote shown = quote_text(bytes_of(text));
    if (!g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, NULL, NULL))
        return error_set(error, STEMMA_BAD_VALUE, "expected HOST:PORT, such as 127.0.0.1:7420, got %s",
                         shown.text);
    char *host = host_of(text, colon);
    int rc = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, address);
    g_free(host);
    if (rc) return error_set(error, STEMMA_BAD_VALUE, "cannot resolve %s: %s", shown.text, gai_strerror(rc));
    if (beyond_loopback || is_loopback((*address)->ai_addr)) return 0;
    freeaddrinfo(g_steal_pointer(address));
    return error_set(error, STEMMA_BAD_VALUE,
                     "%s is beyond loopback, where tokens would travel unencrypted; set `tls` in the "
                     "config, or give --plaintext",
                     shown.text);
}

static void describe(const struct sockaddr *address, socklen_t size, struct listening *listening) {
    char host[NI_MAXHOST] = "", port[8] = "";
    getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(listening->address, sizeof listening->address,
             address->sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

int listen_open(const struct addrinfo *address, struct listening *listening, struct error *error) {
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    int made = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made >= 0 && setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(made, address->ai_addr, address->ai_addrlen) == 0 && listen(made, SOMAXCONN) == 0 &&
        getsockname(made, (struct sockaddr *)&bound, &size) == 0) {
        listening->socket = made;
        describe((struct sockaddr *)&bound, size, listening);
        return 0;
    }
    int failure = errno;
    if (made >= 0) close(made);
    describe(address->ai_addr, address->ai_addrlen, listening);
    return error_set(error, STEMMA_UNAVAILABLE, "cannot listen on %s: %s", listening->address,
                     strerror(failure));
}
