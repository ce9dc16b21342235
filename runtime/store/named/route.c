/* Sorts a commit's rows by store, and takes those that may be elsewhere out of wherever they are. */
#include "store/named/parts.h"

struct stray {
    struct row row;
    bool placed;
};

struct search {
    struct named *self;
    struct depot *depot; /* That is being searched. */
    struct stray *next;
};

static struct row plain(struct row row) {
    row.store = 0;
    row.astray = false;
    return row;
}

static void put(struct depot *depot, struct row row) {
    row = plain(row);
    row_pack(&depot->rows, &row);
}

static bool is_sought(const struct search *search, const struct stray *stray) {
    return !stray->placed && &search->self->depots[stray->row.store] != search->depot;
}

static void take_out(void *context, const struct row *found) {
    struct search *search = context;
    while (!is_sought(search, search->next) || row_compare_keys(&search->next->row, found) != 0)
        search->next++;
    struct stray *stray = search->next++;
    struct row row = stray->row;
    struct depot *target = &search->self->depots[row.store];
    stray->placed = true;
    if (row.change == ROW_CARRY && !status_is_carried(found->status)) return; /* It lives again. */
    put(search->depot,
        (struct row){found->path, found->scope, found->partition, ROW_DELETE, .body = NO_BYTES});
    search->depot->left = true;
    if (row.change == ROW_APPEND) {
        row = plain(row);
        row.change = ROW_REPLACE;
        size_t mark = row_pack_begin(&target->rows, &row);
        buffer_add(&target->rows, found->body);
        buffer_add(&target->rows, row.body);
        row_pack_end(&target->rows, mark);
    } else if (row.change != ROW_DELETE) {
        put(target, row.change == ROW_CARRY ? *found : row);
    }
}

static int place(struct named *self, struct stray *strays, size_t count, struct error *error) {
    struct row *keys = memory_alloc(count * sizeof *keys);
    int rc = 0;
    EACH_DEPOT(depot, self) {
        struct search search = {self, depot, strays};
        size_t sought = 0;
        for (size_t i = 0; i < count; i++)
            if (is_sought(&search, &strays[i])) keys[sought++] = strays[i].row;
        if (sought && !rc) rc = row_load_many(depot->store, keys, sought, take_out, &search, error);
    }
    for (size_t i = 0; i < count; i++)
        if (!strays[i].placed && strays[i].row.change != ROW_CARRY)
            put(&self->depots[strays[i].row.store], strays[i].row);
    free(keys);
    return rc;
}

static guint key_hash(gconstpointer row) { return (guint)row_key_hash(row); }
static gboolean key_equal(gconstpointer a, gconstpointer b) { return row_compare_keys(a, b) == 0; }

/* A key changes once in a commit, and anything else that happens to it comes before being carried. */
static void drop_needless_carries(const struct commit *commit, struct stray *strays, size_t count) {
    GHashTable *carries = g_hash_table_new(key_hash, key_equal);
    for (struct stray *stray = strays; stray < strays + count; stray++) {
        if (stray->row.change != ROW_CARRY) continue;
        stray->placed = g_hash_table_contains(carries, stray);
        if (!stray->placed) g_hash_table_add(carries, stray);
    }
    for (size_t i = 0; i < commit->part_count && g_hash_table_size(carries); i++) {
        struct bytes part = commit->parts[i];
        for (struct row row; row_unpack(&part, &row);) {
            struct stray *carry = row.change == ROW_CARRY ? NULL : g_hash_table_lookup(carries, &row);
            if (carry) carry->placed = true;
        }
    }
    g_hash_table_destroy(carries);
}

static int sort(struct named *self, const struct commit *commit, struct error *error) {
    struct buffer gathered = {0};
    for (size_t i = 0; i < commit->part_count; i++) {
        struct bytes part = commit->parts[i];
        for (struct stray stray = {0}; row_unpack(&part, &stray.row);)
            if (stray.row.astray)
                buffer_append(&gathered, &stray, sizeof stray);
            else
                put(&self->depots[stray.row.store], stray.row);
    }
    if (!gathered.size) return 0;
    struct stray *strays = (struct stray *)(void *)gathered.data;
    drop_needless_carries(commit, strays, gathered.size / sizeof *strays);
    int rc = place(self, strays, gathered.size / sizeof *strays, error);
    buffer_free(&gathered);
    return rc;
}

int named_commit(struct store *store, const struct commit *commit, struct error *error) {
    struct named *self = named_of(store);
    int rc = named_enter(self, error);
    buffer_recycle(&self->transit);
    buffer_add(&self->transit, commit->transit);
    self->time_ms = commit->time_ms;
    if (rc == 0) rc = sort(self, commit, error);
    if (rc == 0) rc = named_write(self, commit->number, commit->mail, error);
    EACH_NAMED(depot, self) {
        if (depot->left && !rc) rc = named_retire(self, depot, error);
        depot->left = false;
    }
    return named_leave(self, rc);
}
