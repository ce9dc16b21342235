#include "disk.h"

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

static bool exists(const struct row *row) { return row->change != ROW_DELETE; }
static bool is_live(const struct row *row) { return exists(row) && status_is_live(row->status); }

static struct entry *end_of(const struct disk *disk) {
    return (struct entry *)(void *)(disk->entries.data + disk->entries.size);
}

static struct entry *first_from(const struct disk *disk, const struct row *key) {
    struct entry *low = (struct entry *)(void *)disk->entries.data;
    for (struct entry *high = end_of(disk); low < high;) {
        struct entry *middle = low + (high - low) / 2;
        if (row_compare_keys(&middle->row, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct entry *find(const struct disk *disk, const struct row *key) {
    struct entry *entry = disk->entries.size ? first_from(disk, key) : NULL;
    return entry && entry < end_of(disk) && row_compare_keys(&entry->row, key) == 0 ? entry : NULL;
}

static struct entry *add(struct disk *disk, const struct row *key) {
    buffer_reserve(&disk->entries, sizeof(struct entry));
    struct entry *entry = first_from(disk, key);
    memmove(entry + 1, entry, (size_t)(end_of(disk) - entry) * sizeof *entry);
    disk->entries.size += sizeof *entry;
    struct row none = {.path = bytes_own(key->path), .scope = key->scope, .change = ROW_DELETE};
    *entry = (struct entry){.row = none, .flushed = none};
    return entry;
}

void disk_write(struct disk *disk, struct bytes rows, uint64_t writer) {
    trace_mix(hash_bytes(rows));
    for (struct row row; row_unpack(&rows, &row);) {
        trace(NO_BYTES, "  row %.*s, scope %u, partition %u: %s", BYTES_ARGS(row.path), row.scope,
              row.partition, exists(&row) ? status_name(row.status) : "deleted");
        struct entry *entry = find(disk, &row);
        if (!entry) entry = add(disk, &row);
        if (row.change == ROW_APPEND && !exists(&entry->row))
            sim_fail("a commit appends to %.*s, which has no row", BYTES_ARGS(row.path));
        disk->tree_changed |= is_live(&row) != is_live(&entry->row);
        if (row.change != ROW_APPEND) entry->body.size = 0;
        buffer_add(&entry->body, row.body);
        row.path = entry->row.path;
        row.body = NO_BYTES;
        if (exists(&row)) row.change = ROW_REPLACE;
        entry->row = row;
        entry->writer = writer;
    }
}

void disk_flush(struct disk *disk, uint64_t writer) {
    EACH_IN(struct entry, entry, disk->entries) if (entry->writer == writer) entry->flushed = entry->row;
}

static unsigned count_live(const struct disk *disk, struct bytes path) {
    unsigned count = 0;
    for (const struct entry *entry = first_from(disk, &(struct row){.path = path});
         entry < end_of(disk) && bytes_equal(entry->row.path, path); entry++)
        count += is_live(&entry->row);
    return count;
}

void disk_check_tree(struct disk *disk) {
    if (!disk->tree_changed) return;
    disk->tree_changed = false;
    EACH_IN(struct entry, entry, disk->entries) {
        if (!is_live(&entry->row)) continue;
        struct bytes path = entry->row.path, parent = path_parent(path);
        if (count_live(disk, path) > 1) sim_fail("%.*s lives twice", BYTES_ARGS(path));
        if (parent.size && !count_live(disk, parent))
            sim_fail("%.*s lives without its parent", BYTES_ARGS(path));
    }
}

void disk_expire(struct disk *disk, struct partitions partitions, int64_t now_ms) {
    EACH_IN(struct entry, entry, disk->entries) {
        if (entry->row.expire_ms <= now_ms && partitions_have(&partitions, entry->row.partition))
            entry->row.change = entry->flushed.change = ROW_DELETE;
    }
}

void disk_load(struct disk *disk, const struct row *key, struct buffer *out) {
    const struct entry *entry = find(disk, key);
    if (!entry || !exists(&entry->row)) return;
    struct row row = entry->row;
    row.body = buffer_bytes(&entry->body);
    row_pack(out, &row);
}

void disk_list(struct disk *disk, const struct row_filter *filter, uint64_t reader, struct buffer *out) {
    size_t left = filter->limit ? filter->limit : SIZE_MAX;
    EACH_IN(struct entry, entry, disk->entries) {
        const struct row *row = entry->writer == reader ? &entry->row : &entry->flushed;
        if (!left || !exists(row) || !row_matches(row, filter)) continue;
        row_pack(out, row);
        left--;
    }
}

int64_t disk_due(struct disk *disk, struct partitions partitions, struct wake_cursor *cursor,
                 int64_t until_ms, size_t limit, struct buffer *out) {
    for (;; limit--) {
        struct row last = {
            .path = buffer_bytes(&cursor->path), .scope = cursor->scope, .wake_ms = cursor->wake_ms};
        const struct row *next = NULL;
        EACH_IN(struct entry, entry, disk->entries) {
            const struct row *row = &entry->row;
            if (exists(row) && row->wake_ms != NEVER_MS && partitions_have(&partitions, row->partition) &&
                row_compare_wakes(row, &last) > 0 && (!next || row_compare_wakes(row, next) < 0))
                next = row;
        }
        if (!next || next->wake_ms > until_ms || limit == 0) return next ? next->wake_ms : NEVER_MS;
        row_pack(out, next);
        wake_cursor_move(cursor, next);
    }
}
