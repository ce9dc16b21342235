#include "api/databases.h"

#define NOTE_KIND "database"

/* A name that finds no room is merely not known. */
static void take_note(void *config, struct bytes name, struct bytes value) {
    struct error unused;
    if (!config_find(config, CONFIG_KNOWN_DATABASE, name))
        config_add(config, CONFIG_KNOWN_DATABASE, name, value, &unused);
}

int databases_remember(struct store *store, struct effects_config *config, struct error *error) {
    int rc = store->notes(store, NOTE_KIND, take_note, config, error);
    for (struct config_entry each = {0}; rc == 0 && config_next(config, CONFIG_DATABASE, &each);)
        if (!config_find(config, CONFIG_KNOWN_DATABASE, bytes_of(each.name)))
            rc = store->set_note(store, NOTE_KIND, bytes_of(each.name), BYTES("known"), error);
    return rc;
}
