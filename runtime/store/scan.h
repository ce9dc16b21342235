/* The reads of store.h that go through many rows, for any store that can step through its table of them. */
#ifndef STEMMA_STORE_SCAN_H
#define STEMMA_STORE_SCAN_H

#include "store/overlay.h"

struct scan {
    /* Goes to the first path that is not less than `from`. Nothing from `before` on will be wanted. Both last
     * until the next seek. */
    void (*seek)(struct scan *, struct bytes from, struct bytes before);
    /* NULL at the end, or after a failure. The row lasts until the next seek or step. */
    const struct row *(*next)(struct scan *);
    bool (*is_forward)(struct scan *, const struct row *key);
    /* Optional: lets other calls have their turns. A seek follows. */
    void (*give_way)(struct scan *);
};

/* Whether only rows that are stalled or have faults can match, so that their index will do. */
static inline bool scan_is_for_troubled(const struct row_filter *filter) {
    return filter->faulty || filter->statuses == 1U << STATUS_STALLED;
}
/* The statuses that few rows have, but for stalled. A query must repeat these words to use their index. */
#define SCAN_UNUSUAL "((490 >> status) & 1) = 1"
/* The one of those that alone can match, or 0. */
enum status scan_unusual_status(const struct row_filter *filter);
/* `list`, of a scan in the order of keys. */
void scan_list(struct scan *scan, const struct row_filter *filter, row_visitor visit, void *context);

enum { SCAN_MOST_OVERLAYS = 2 };
/* Where the cursor is, as a row whose path the caller frees. */
struct row scan_wake_start(const struct wake_cursor *cursor);
/* `due`, of a scan in the order of wakes that stands just past the cursor, and needs only `next`. The
 * overlays are newer than the table, the newest first. Returns when the first row left over wakes. */
int64_t scan_due(struct scan *scan, const struct overlay *const *overlays, size_t overlay_count,
                 struct wake_cursor *cursor, int64_t until_ms, size_t limit, row_visitor visit,
                 void *context);

#endif
