/* Named stores. */
#include "base/quote.h"
#include "engine/membership.h"

static int check_members(struct engine *engine, const char *name, struct error *error) {
    struct buffer term = {0};
    buffer_printf(&term, ENGINE_STORE_TERM, name);
    pthread_mutex_lock(&engine->lock);
    const struct roll_entry *entry = roll_lacking(&engine->membership->roll, buffer_bytes(&term));
    int rc = entry ? error_set(error, STEMMA_NOT_FOUND,
                               "the node %.*s does not have the store '%s' among its `stores` yet",
                               BYTES_ARGS(entry->member.name), name)
                   : 0;
    pthread_mutex_unlock(&engine->lock);
    buffer_free(&term);
    return rc;
}

int engine_find_store(struct engine *engine, struct bytes name, uint8_t *number, struct error *error) {
    const struct store *store = engine->options.store;
    *number = 0;
    if (bytes_equal(name, BYTES(STORE_MAIN))) return 0;
    for (size_t i = 0; i < store->name_count; i++) {
        if (!bytes_equal(name, bytes_of(store->names[i]))) continue;
        *number = (uint8_t)(i + 1);
        return engine->membership ? check_members(engine, store->names[i], error) : 0;
    }
    struct buffer known = {0};
    buffer_printf(&known, STORE_MAIN);
    for (size_t i = 0; i < store->name_count; i++) buffer_printf(&known, ", %s", store->names[i]);
    /* It may be a URL, with a password. */
    error_set(error, STEMMA_NOT_FOUND, "there is no store %s among the config's `stores`; the names are %s",
              memchr(name.data, ':', name.size) ? "of that name" : quote_text(name).text, known.data);
    buffer_free(&known);
    return STEMMA_NOT_FOUND;
}
