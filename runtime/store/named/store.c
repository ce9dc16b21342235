/* Opening and closing, and what is the main store's alone. */
#include "store/named/parts.h"

/* The main store has a note for each store that it has ever been opened with. */
#define NOTE_KIND "store"
#define SQLITE_SCHEME "sqlite:"

static int recover(struct store *store, uint64_t *number, int64_t *time_ms, struct buffer *transit,
                   struct error *error) {
    struct named *self = named_of(store);
    int rc = 0;
    self->transit.size = 0;
    EACH_DEPOT(depot, self) {
        int64_t own_ms = 0;
        depot->rows.size = 0;
        if (!rc) rc = depot->store->recover(depot->store, &depot->number, &own_ms, &self->transit, error);
        if (depot == self->depots) *time_ms = self->time_ms = own_ms;
    }
    *number = self->depots->number;
    buffer_add(transit, buffer_bytes(&self->transit));
    if (rc || store->commons) return rc ? rc : named_check_outboxes(self, error);
    self->held = NO_PARTITIONS;
    self->stamp++;
    return named_leave(self, named_enter(self, error));
}

static int tidy(struct store *store, int64_t now_ms, bool *more, struct error *error) {
    struct named *self = named_of(store);
    int rc = named_enter(self, error);
    *more = false;
    EACH_DEPOT(depot, self) {
        bool own_more = false;
        if (!rc) rc = depot->store->tidy(depot->store, now_ms, &own_more, error);
        if (!rc && !depot->written) rc = named_retire(self, depot, error);
        depot->written = false;
        *more |= own_more;
    }
    return named_leave(self, rc);
}

static int deploy(struct store *store, const struct version_row *rows, size_t count, struct error *error) {
    return named_main(store)->deploy(named_main(store), rows, count, error);
}

static int versions(struct store *store, version_visitor visit, void *context, struct error *error) {
    return named_main(store)->versions(named_main(store), visit, context, error);
}

static int source(struct store *store, struct bytes digest, struct buffer *out, struct error *error) {
    return named_main(store)->source(named_main(store), digest, out, error);
}

static int set_note(struct store *store, const char *kind, struct bytes name, struct bytes value,
                    struct error *error) {
    return named_main(store)->set_note(named_main(store), kind, name, value, error);
}

static int notes(struct store *store, const char *kind, note_visitor visit, void *context,
                 struct error *error) {
    return named_main(store)->notes(named_main(store), kind, visit, context, error);
}

/* Commits wait meanwhile, since the copies must be of one moment. The main one, which is last, completes it.
 */
static int backup(struct store *store, const char *folder, uint64_t *size, struct error *error) {
    struct named *self = named_of(store);
    if (self->count == 1) return named_main(store)->backup(named_main(store), folder, size, error);
    int rc = 0;
    EACH_DEPOT(depot, self)
    if (depot->store->commons) return depot->store->backup(depot->store, folder, size, error);
    pthread_mutex_lock(&self->turn);
    *size = 0;
    for (size_t i = self->count; i-- && !rc;) {
        char *own = i ? g_build_filename(folder, "stores", self->names[i - 1], NULL) : g_strdup(folder);
        uint64_t own_size = 0;
        rc = self->depots[i].store->backup(self->depots[i].store, own, &own_size, error);
        *size += own_size;
        g_free(own);
    }
    return named_leave(self, rc);
}

static void close_all(struct store *store) {
    struct named *self = named_of(store);
    named_stop_lookout(self);
    EACH_DEPOT(depot, self) {
        if (depot->store) depot->store->close(depot->store);
        buffer_free(&depot->rows);
        buffer_free(&depot->outbox_path);
    }
    for (size_t i = 0; i < store->name_count; i++) g_free(self->names[i]);
    buffer_free(&self->transit);
    pthread_mutex_destroy(&self->turn);
    free(self->depots);
    free(self);
}

static void note_any_version(void *found, const struct version_row *version) {
    (void)version;
    *(bool *)found = true;
}

static int open_depot(struct named *self, struct depot *depot, const char *url, struct error *error) {
    bool is_sqlite = !url || g_str_has_prefix(url, SQLITE_SCHEME), has_versions = false;
    if (is_sqlite && self->store.commons)
        return error_set(
            error, STEMMA_BAD_VALUE,
            "the main store is PostgreSQL, so all nodes must reach this one: give a postgresql:// URL");
    int rc = is_sqlite ? store_open_sqlite(url ? url + strlen(SQLITE_SCHEME) : NULL, &depot->store, error)
                       : store_open_postgresql(url, &depot->store, error);
    if (rc == 0) rc = depot->store->versions(depot->store, note_any_version, &has_versions, error);
    return rc || !has_versions
               ? rc
               : error_set(error, STEMMA_REFUSED, "that is a main store; give a place of its own");
}

static void add_name(void *known, struct bytes name, struct bytes value) {
    (void)value;
    g_hash_table_add(known, bytes_copy(name));
}

static int open_depots(struct named *self, const struct named_place *places, GHashTable *known,
                       struct error *error) {
    for (size_t i = 0; i + 1 < self->count; i++) {
        const char *name = self->names[self->store.name_count++] = g_strdup(places[i].name);
        buffer_printf(&self->depots[i + 1].outbox_path, NAMED_OUTBOX_PATH "/%s", name);
        if (open_depot(self, &self->depots[i + 1], places[i].url, error))
            return error_prefix(error, "stores: %s", name);
        if (!g_hash_table_contains(known, name) &&
            set_note(&self->store, NOTE_KIND, bytes_of(name), BYTES("known"), error))
            return (int)error->code;
    }
    if (self->store.commons) return 0;
    uint64_t run = (uint64_t)g_random_int() << 32 | g_random_int() | 1;
    int rc = named_join(self, &(struct member){.run = run, .name = bytes_of(g_get_host_name())}, error);
    if (rc == 0) named_start_lookout(self);
    return rc;
}

static struct named *make(struct store *main, size_t count) {
    struct named *self = memory_zeroed(sizeof *self);
    self->store = (struct store){.commons = main->commons ? &self->commons : NULL,
                                 .names = (const char *const *)self->names,
                                 .recover = recover,
                                 .commit = named_commit,
                                 .tidy = tidy,
                                 .deploy = deploy,
                                 .versions = versions,
                                 .source = source,
                                 .set_note = set_note,
                                 .notes = notes,
                                 .backup = backup,
                                 .close = close_all};
    named_offer_reads(&self->store);
    named_offer_commons(&self->commons);
    pthread_mutex_init(&self->turn, NULL);
    self->count = 1 + count;
    self->depots = memory_zeroed(self->count * sizeof *self->depots);
    self->depots->store = main;
    return self;
}

int named_open(struct store **store, const struct named_place *places, size_t count, struct error *error) {
    GHashTable *known = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    int rc = (*store)->notes(*store, NOTE_KIND, add_name, known, error);
    if (rc == 0 && (count || g_hash_table_size(known))) {
        *store = &make(*store, count)->store;
        rc = open_depots(named_of(*store), places, known, error);
    }
    g_hash_table_destroy(known);
    if (rc) (*store)->close(*store);
    if (rc) *store = NULL;
    return rc;
}

void named_abandon(struct store *store) {
    if (store->close == close_all && !store->commons)
        named_of(store)->commons.abandon(&named_of(store)->commons);
}
