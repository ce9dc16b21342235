#include "store/overlay.h"

static guint key_hash(gconstpointer row) { return (guint)row_key_hash(row); }
static gboolean key_equal(gconstpointer a, gconstpointer b) { return row_compare_keys(a, b) == 0; }
static gint wake_order(gconstpointer a, gconstpointer b) { return row_compare_wakes(a, b); }

static int key_order(const void *a, const void *b) {
    return row_compare_keys(&(*(struct overlay_entry *const *)a)->row,
                            &(*(struct overlay_entry *const *)b)->row);
}

static void entry_free(gpointer data) {
    struct overlay_entry *entry = data;
    buffer_free(&entry->body);
    free(entry);
}

void overlay_init(struct overlay *overlay) {
    overlay->entries = g_hash_table_new_full(key_hash, key_equal, entry_free, NULL);
    overlay->wakes = g_tree_new(wake_order);
}

void overlay_free(struct overlay *overlay) {
    g_tree_destroy(overlay->wakes);
    g_hash_table_destroy(overlay->entries);
}

size_t overlay_size(const struct overlay *overlay) { return g_hash_table_size(overlay->entries); }

struct overlay_entry *overlay_find(const struct overlay *overlay, const struct row *key) {
    return g_hash_table_lookup(overlay->entries, key);
}

static struct overlay_entry *entry_add(struct overlay *overlay, const struct row *key) {
    struct overlay_entry *entry = memory_alloc(sizeof *entry + key->path.size);
    memcpy(entry->path, key->path.data, key->path.size);
    entry->row = (struct row){.path = {entry->path, key->path.size},
                              .scope = key->scope,
                              .change = ROW_APPEND,
                              .wake_ms = NEVER_MS};
    entry->body = (struct buffer){0};
    g_hash_table_add(overlay->entries, entry);
    return entry;
}

static void set_wake(struct overlay *overlay, struct overlay_entry *entry, int64_t wake_ms) {
    if (entry->row.wake_ms == wake_ms) return;
    if (entry->row.wake_ms != NEVER_MS) g_tree_remove(overlay->wakes, entry);
    entry->row.wake_ms = wake_ms;
    if (wake_ms != NEVER_MS) g_tree_insert(overlay->wakes, entry, NULL);
}

bool overlay_apply(struct overlay *overlay, const struct row *change, int64_t through) {
    struct overlay_entry *entry = overlay_find(overlay, change);
    bool added = !entry;
    if (added) entry = entry_add(overlay, change);

    struct row sum = *change;
    if (change->change != ROW_APPEND)
        buffer_recycle(&entry->body);
    else if (entry->row.change != ROW_APPEND)
        sum.change = ROW_REPLACE;
    if (change->change == ROW_DELETE)
        sum.wake_ms = NEVER_MS;
    else
        buffer_add(&entry->body, change->body);
    sum.path = entry->row.path;
    sum.body = buffer_bytes(&entry->body);

    set_wake(overlay, entry, sum.wake_ms);
    entry->row = sum;
    entry->through = through;
    return added;
}

void overlay_remove(struct overlay *overlay, struct overlay_entry *entry) {
    set_wake(overlay, entry, NEVER_MS);
    g_hash_table_remove(overlay->entries, entry);
}

struct overlay_entry **overlay_sorted(const struct overlay *overlay) {
    guint count;
    struct overlay_entry **entries =
        (struct overlay_entry **)g_hash_table_get_keys_as_array(overlay->entries, &count);
    qsort(entries, count, sizeof(struct overlay_entry *), key_order);
    return entries;
}

const struct row *overlay_next_wake(const struct overlay *overlay, const struct row *after) {
    GTreeNode *node = g_tree_upper_bound(overlay->wakes, after);
    return node ? g_tree_node_key(node) : NULL;
}
