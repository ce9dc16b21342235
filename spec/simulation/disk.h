/* The rows that are durable. Each call is atomic, and takes no time. */
#ifndef SIMULATION_DISK_H
#define SIMULATION_DISK_H

#include "store/store.h"

/* Takes packed rows. Until `disk_flush`, others list them as they were before `writer`, a member, wrote. */
void disk_write(struct bytes rows, uint64_t writer);
void disk_flush(uint64_t writer);
/* Fails the run if a live instance has no live parent, or is there twice. */
void disk_check_tree(void);
void disk_expire(struct partitions partitions, int64_t now_ms);

/* These append packed rows, as the calls of store.h would visit them. */
void disk_load(const struct row *key, struct buffer *out);
void disk_list(const struct row_filter *filter, uint64_t reader, struct buffer *out);
int64_t disk_due(struct partitions partitions, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
                 struct buffer *out);

#endif
