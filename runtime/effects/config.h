/* What a node is told of the world. It owns no memory, so that settings can be copied. Zeroed, it is the
 * defaults. */
#ifndef STEMMA_EFFECTS_CONFIG_H
#define STEMMA_EFFECTS_CONFIG_H

#include "base/error.h"

enum config_kind {
    CONFIG_ALLOW,
    CONFIG_AUTHORITIES,
    CONFIG_SECRET,
    CONFIG_DATABASE,
    CONFIG_KNOWN_DATABASE, /* One that an earlier start has named. */
    CONFIG_STORE,
    CONFIG_BRIDGE_URL,
    CONFIG_BRIDGE_TOKEN,
    CONFIG_BRIDGE_SECRET,
    CONFIG_BRIDGE_CA,
    CONFIG_BRIDGE_ROLE,
    CONFIG_BRIDGE_PATH
};

struct effects_config {
    size_t response_bytes;
    unsigned per_host, connections;
    bool narrowed; /* There is an `http.allow`, be it empty. */
    size_t size;
    char entries[64 << 10]; /* Each is its kind, and two terminated texts. */
};

struct config_entry {
    const char *name, *value;
};

/* Its errors never repeat the value. */
int config_add(struct effects_config *config, enum config_kind kind, struct bytes name, struct bytes value,
               struct error *error);
/* Goes on to the next entry of this kind, from a zeroed one. False after the last. */
bool config_next(const struct effects_config *config, enum config_kind kind, struct config_entry *entry);
/* The last value under this name, or NULL. */
const char *config_find(const struct effects_config *config, enum config_kind kind, struct bytes name);
/* From the environment, or else from here. NULL, with `not_found`, if it is in neither. */
const char *config_secret(const struct effects_config *config, struct bytes name, struct error *error);

#endif
