/* The latest notices, numbered from 1, in bounded memory. Each is packed as
 * {sequence, time, level, path, version, text, fields?, stalled?}.
 * Threads: any. */
#ifndef STEMMA_API_LOGS_H
#define STEMMA_API_LOGS_H

#include <pthread.h>

#include "base/tree.h"
#include "core/notice.h"

enum { LOGS_ENTRIES = 10000, LOGS_BYTES = 16 << 20, LOGS_ENTRY_BYTES = 1 << 20 };

extern const char *const logs_level_names[LOG_ERROR + 1];

struct logs {
    pthread_mutex_t lock;
    struct log_entry **ring;
    uint64_t first, next; /* Sequence numbers. */
    size_t bytes;
};

struct logs_filter {
    struct bytes top;
    enum log_level level; /* And above. */
    bool all_of_top;      /* That level is only for those below the top. */
    bool follows;         /* The first `limit` beyond `after`; otherwise the last `limit`. */
    uint64_t after;
    size_t limit;
};

void logs_open(struct logs *logs);
void logs_close(struct logs *logs);
/* Also leaves the packed entry in `packed`, which it empties first. */
void logs_add(struct logs *logs, const struct notice *notice, struct buffer *packed);
/* Adds an entry that logs_read has given on the node of this name, with a new number and a field `node`. */
void logs_adopt(struct logs *logs, const msgpack_object *entry, const char *node);
int64_t logs_time_ms(const msgpack_object *entry);
/* The sequence numbers of the oldest entry, and of the next. */
struct logs_span {
    uint64_t first, next;
};
struct logs_span logs_span(struct logs *logs);
/* Appends a list, oldest first. */
void logs_read(struct logs *logs, const struct logs_filter *filter, struct buffer *out);

#endif
