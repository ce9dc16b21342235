/* The main store and the named ones, as the settings have them. */
#include "api/node.h"
#include "store/named/named.h"
#include "store/sqlite/folder.h"
#include "store/transplant.h"

void node_close_store(struct node *node) {
    if (node->store) node->store->close(node->store);
    node->store = NULL;
}

static int open_main_store(struct node *node, const char *folder, struct error *error) {
    if (!node->settings.store[0]) return store_open_sqlite(folder, &node->store, error);
    int failure = folder ? folder_make(folder) : 0;
    if (failure)
        return error_set(error, STEMMA_UNAVAILABLE, "cannot open the data folder %s: %s", folder,
                         strerror(failure));
    return store_open_postgresql(node->settings.store, &node->store, error);
}

/* Beside a store in memory the named ones are there too, so that a trial run leaves the real ones alone. */
int node_open_store(struct node *node, const char *folder, struct error *error) {
    const struct effects_config *config = &node->settings.effects;
    struct named_place places[NAMED_MOST];
    size_t count = 0;
    for (struct config_entry each = {0}; config_next(config, CONFIG_STORE, &each);) {
        if (config_find(config, CONFIG_STORE, bytes_of(each.name)) != each.value) continue;
        if (count == NAMED_MOST)
            return error_set(error, STEMMA_BAD_VALUE, "stores: there may be %d at most", NAMED_MOST);
        places[count++] =
            (struct named_place){each.name, folder || node->settings.store[0] ? each.value : NULL};
    }
    int rc = open_main_store(node, folder, error);
    if (rc == 0) rc = transplant_check(node->store, error);
    if (rc == 0) rc = named_open(&node->store, places, count, error);
    if (rc) node_close_store(node);
    return rc;
}
