#include "effects/http/address.h"

#include <arpa/inet.h>
#include <glib.h>

enum { ADDRESS_BITS = 128, MAPPED_BITS = 96, MAPPED_BYTES = 12, LONGEST_RULE = 300 };

struct rule {
    char text[LONGEST_RULE];
    const char *name; /* NULL for a range of addresses. */
    struct in6_addr address;
    guint64 bits, port;
};

static struct in6_addr map(const struct in_addr *address) {
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(mapped.s6_addr + MAPPED_BYTES, address, sizeof *address);
    return mapped;
}

bool address_parse(const char *text, struct in6_addr *address) {
    struct in_addr narrow;
    if (inet_pton(AF_INET, text, &narrow) != 1) return inet_pton(AF_INET6, text, address) == 1;
    *address = map(&narrow);
    return true;
}

struct in6_addr address_of_socket(const struct sockaddr *socket) {
    const void *any = socket;
    return socket->sa_family == AF_INET ? map(&((const struct sockaddr_in *)any)->sin_addr)
                                        : ((const struct sockaddr_in6 *)any)->sin6_addr;
}

static bool is_within(const struct in6_addr *address, const struct in6_addr *range, guint64 bits) {
    size_t whole = bits / 8, rest = bits % 8;
    if (memcmp(address, range, whole) != 0) return false;
    return rest == 0 || (address->s6_addr[whole] ^ range->s6_addr[whole]) >> (8 - rest) == 0;
}

static bool is_name(const char *name) {
    if (g_str_has_prefix(name, "*.")) name += 2;
    for (const char *at = name; *at; at++)
        if (!g_ascii_isalnum(*at) && !strchr("-._", *at)) return false;
    return *name;
}

/* Cuts a number off the end of the text, at `mark`. */
static bool cut_number(char *mark, guint64 least, guint64 most, guint64 *number) {
    *mark = '\0';
    return g_ascii_string_to_unsigned(mark + 1, 10, least, most, number, NULL);
}

static bool parse_rule(struct bytes text, struct rule *rule) {
    *rule = (struct rule){.bits = ADDRESS_BITS};
    if (text.size >= sizeof rule->text) return false;
    char *host = memcpy(rule->text, text.data, text.size);
    guint64 scheme_port = g_str_has_prefix(host, "http://")    ? 80
                          : g_str_has_prefix(host, "https://") ? 443
                                                               : 0;
    if (scheme_port && host[text.size - 1] == '/') host[text.size - 1] = '\0';
    if (scheme_port) host = strchr(host, '/') + 1 + (strchr(host, '/')[1] == '/');
    rule->port = scheme_port;
    char *slash = strchr(host, '/'), *colon = strrchr(host, ':');
    if (slash) {
        guint64 offset = strchr(host, ':') ? 0 : MAPPED_BITS;
        if (!cut_number(slash, 0, ADDRESS_BITS - offset, &rule->bits)) return false;
        rule->bits += offset;
        return address_parse(host, &rule->address);
    }
    bool has_port = colon && (*host == '[' ? colon[-1] == ']' : colon == strchr(host, ':'));
    if (has_port && !cut_number(colon, 1, UINT16_MAX, &rule->port)) return false;
    if (*host == '[' && g_str_has_suffix(host, "]")) *strrchr(host++, ']') = '\0';
    if (address_parse(host, &rule->address)) return true;
    rule->name = host;
    return is_name(host);
}

bool address_is_rule(struct bytes rule) { return parse_rule(rule, &(struct rule){0}); }

static bool matches(const struct rule *rule, const char *host, const struct in6_addr *address) {
    if (!rule->name) return !address || is_within(address, &rule->address, rule->bits);
    if (*rule->name != '*') return g_ascii_strcasecmp(host, rule->name) == 0;
    size_t size = strlen(host), suffix = strlen(rule->name + 1);
    return size > suffix && g_ascii_strcasecmp(host + size - suffix, rule->name + 1) == 0;
}

/* 169.254.0.0/16 also as IPv6 can carry it (mapped, compatible, NAT64, 6to4), and the IPv6 range in which EC2
 * serves what it does at that address. */
static bool is_link_local(const struct in6_addr *address) {
    static const struct {
        struct in6_addr range;
        unsigned bits;
    } ranges[] = {
        {{.s6_addr = {0xfe, 0x80}}, 10},           {{.s6_addr = {[10] = 0xff, 0xff, 169, 254}}, 112},
        {{.s6_addr = {[12] = 169, 254}}, 112},     {{.s6_addr = {0, 0x64, 0xff, 0x9b, [12] = 169, 254}}, 112},
        {{.s6_addr = {0x20, 0x02, 169, 254}}, 32}, {{.s6_addr = {0xfd, 0, 0x0e, 0xc2}}, 112},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (is_within(address, &ranges[i].range, ranges[i].bits)) return true;
    return false;
}

int address_judge(const struct effects_config *config, const char *host, unsigned port,
                  const struct in6_addr *address, struct error *error) {
    if (address && is_link_local(address))
        return error_set(error, STEMMA_REFUSED, "%s is at a link-local address", host);
    if (!config->narrowed) return 0;
    struct rule rule;
    for (struct config_entry entry = {0}; config_next(config, CONFIG_ALLOW, &entry);)
        if (parse_rule(bytes_of(entry.name), &rule) && (!rule.port || rule.port == port) &&
            matches(&rule, host, address))
            return 0;
    return error_set(error, STEMMA_REFUSED, "http.allow does not allow %s:%u", host, port);
}
