#include "disk.h"

#include <glib.h>

#include "base/hash.h"
#include "base/path.h"
#include "store/row.h"
#include "trace.h"

/* Either row is a ROW_DELETE if there is none. */
struct entry {
    struct row row, flushed;
    struct buffer body;
    uint64_t writer;
};

static GArray *entries; /* By key. */
static bool tree_changed;

#define EACH_ENTRY                                                                                           \
    for (struct entry *entry = entry_at(0), *end = entry_at(entries->len); entry < end; entry++)

static __attribute__((constructor)) void open_disk(void) {
    entries = g_array_sized_new(false, false, sizeof(struct entry), 256);
}

static struct entry *entry_at(guint index) { return &g_array_index(entries, struct entry, index); }
static bool exists(const struct row *row) { return row->change != ROW_DELETE; }
static bool is_live(const struct row *row) { return exists(row) && status_is_live(row->status); }

static guint first_from(const struct row *key) {
    guint low = 0;
    for (guint high = entries->len; low < high;) {
        guint middle = (low + high) / 2;
        if (row_compare_keys(&entry_at(middle)->row, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct entry *entry_for(const struct row *key) {
    guint index = first_from(key);
    if (index == entries->len || row_compare_keys(&entry_at(index)->row, key)) {
        struct row none = {
            .path = {bytes_copy(key->path), key->path.size}, .scope = key->scope, .change = ROW_DELETE};
        g_array_insert_vals(entries, index, &(struct entry){.row = none, .flushed = none}, 1);
    }
    return entry_at(index);
}

void disk_write(struct bytes rows, uint64_t writer) {
    trace_mix(hash_bytes(rows));
    for (struct row row; row_unpack(&rows, &row);) {
        trace(NO_BYTES, "  row %.*s, scope %u, partition %u: %s", BYTES_ARGS(row.path), row.scope,
              row.partition, exists(&row) ? status_name(row.status) : "deleted");
        struct entry *entry = entry_for(&row);
        if (row.change == ROW_APPEND && !exists(&entry->row))
            sim_fail("a commit appends to %.*s, which has no row", BYTES_ARGS(row.path));
        tree_changed |= is_live(&row) != is_live(&entry->row);
        if (row.change != ROW_APPEND) entry->body.size = 0;
        buffer_add(&entry->body, row.body);
        row.path = entry->row.path;
        row.body = NO_BYTES;
        if (exists(&row)) row.change = ROW_REPLACE;
        entry->row = row;
        entry->writer = writer;
    }
}

void disk_flush(uint64_t writer) { EACH_ENTRY if (entry->writer == writer) entry->flushed = entry->row; }

static unsigned count_live(struct bytes path) {
    unsigned count = 0;
    for (guint i = first_from(&(struct row){.path = path});
         i < entries->len && bytes_equal(entry_at(i)->row.path, path); i++)
        count += is_live(&entry_at(i)->row);
    return count;
}

void disk_check_tree(void) {
    if (!tree_changed) return;
    tree_changed = false;
    EACH_ENTRY {
        if (!is_live(&entry->row)) continue;
        struct bytes path = entry->row.path, parent = path_parent(path);
        if (count_live(path) > 1) sim_fail("%.*s lives twice", BYTES_ARGS(path));
        if (parent.size && !count_live(parent)) sim_fail("%.*s lives without its parent", BYTES_ARGS(path));
    }
}

void disk_expire(struct partitions partitions, int64_t now_ms) {
    EACH_ENTRY {
        if (entry->row.expire_ms <= now_ms && partitions_have(&partitions, entry->row.partition))
            entry->row.change = entry->flushed.change = ROW_DELETE;
    }
}

void disk_load(const struct row *key, struct buffer *out) {
    const struct entry *entry = entry_for(key);
    struct row row = entry->row;
    row.body = buffer_bytes(&entry->body);
    if (exists(&row)) row_pack(out, &row);
}

void disk_list(const struct row_filter *filter, uint64_t reader, struct buffer *out) {
    size_t left = filter->limit ? filter->limit : SIZE_MAX;
    EACH_ENTRY {
        const struct row *row = entry->writer == reader ? &entry->row : &entry->flushed;
        if (!left || !exists(row) || !row_matches(row, filter)) continue;
        row_pack(out, row);
        left--;
    }
}

int64_t disk_due(struct partitions partitions, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
                 struct buffer *out) {
    for (;; limit--) {
        struct row last = {
            .path = buffer_bytes(&cursor->path), .scope = cursor->scope, .wake_ms = cursor->wake_ms};
        const struct row *next = NULL;
        EACH_ENTRY {
            const struct row *row = &entry->row;
            if (exists(row) && row->wake_ms != NEVER_MS && partitions_have(&partitions, row->partition) &&
                row_compare_wakes(row, &last) > 0 && (!next || row_compare_wakes(row, next) < 0))
                next = row;
        }
        if (!next || next->wake_ms > until_ms || limit == 0) return next ? next->wake_ms : NEVER_MS;
        row_pack(out, next);
        cursor->wake_ms = next->wake_ms;
        cursor->scope = next->scope;
        cursor->path.size = 0;
        buffer_add(&cursor->path, next->path);
    }
}
