#include "effects/config.h"

#include <glib.h>
#include <stdio.h>

int config_add(struct effects_config *config, enum config_kind kind, struct bytes name, struct bytes value,
               struct error *error) {
    size_t size = name.size + value.size + 3;
    if (memchr(name.data, 0, name.size) || memchr(value.data, 0, value.size))
        return error_set(error, STEMMA_BAD_VALUE, "it has a zero byte");
    if (size > sizeof config->entries - config->size)
        return error_set(error, STEMMA_BAD_VALUE,
                         "secrets, databases, bridges and allowed hosts are past %zu KiB in all",
                         sizeof config->entries >> 10);
    snprintf(config->entries + config->size, size, "%c%.*s%c%.*s", kind, BYTES_ARGS(name), 0,
             BYTES_ARGS(value));
    config->size += size;
    return 0;
}

bool config_next(const struct effects_config *config, enum config_kind kind, struct config_entry *entry) {
    for (;;) {
        const char *at = entry->value ? strchr(entry->value, 0) + 1 : config->entries;
        if (at >= config->entries + config->size) return false;
        *entry = (struct config_entry){at + 1, strchr(at + 1, 0) + 1};
        if (*at == (char)kind) return true;
    }
}

const char *config_find(const struct effects_config *config, enum config_kind kind, struct bytes name) {
    const char *value = NULL;
    for (struct config_entry entry = {0}; config_next(config, kind, &entry);)
        if (bytes_equal(bytes_of(entry.name), name)) value = entry.value;
    return value;
}

const char *config_secret(const struct effects_config *config, struct bytes name, struct error *error) {
    char *variable = g_strdup_printf("STEMMA_SECRET_%.*s", BYTES_ARGS(name));
    const char *value = getenv(variable);
    if (!value || !*value) value = config_find(config, CONFIG_SECRET, name);
    if (!value)
        error_set(error, STEMMA_NOT_FOUND, "there is no secret %.*s: set %s, or secrets in the config",
                  BYTES_ARGS(name), variable);
    g_free(variable);
    return value;
}
