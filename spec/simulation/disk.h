/* The rows that are durable. Each call is atomic, and takes no time. */
#ifndef SIMULATION_DISK_H
#define SIMULATION_DISK_H

#include "store/store.h"

/* Zeroed, it is empty. */
struct disk {
    struct buffer entries; /* By key. */
    bool tree_changed;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define EACH_IN(type, name, buffer)                                                                          \
    for (type *name = (type *)(void *)(buffer).data;                                                         \
         (buffer).size && (char *)name < (buffer).data + (buffer).size; name++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes packed rows. Until `disk_flush`, others list them as they were before `writer`, a member, wrote. */
void disk_write(struct disk *disk, struct bytes rows, uint64_t writer);
void disk_flush(struct disk *disk, uint64_t writer);
/* Fails the run if a live instance has no live parent, or is there twice. */
void disk_check_tree(struct disk *disk);
void disk_expire(struct disk *disk, struct partitions partitions, int64_t now_ms);

/* These append packed rows, as the calls of store.h would visit them. */
void disk_load(struct disk *disk, const struct row *key, struct buffer *out);
void disk_list(struct disk *disk, const struct row_filter *filter, uint64_t reader, struct buffer *out);
int64_t disk_due(struct disk *disk, struct partitions partitions, struct wake_cursor *cursor,
                 int64_t until_ms, size_t limit, struct buffer *out);

#endif
