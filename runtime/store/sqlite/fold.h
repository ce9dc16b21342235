/* Moves the log into the tables, and deletes rows that have expired. A fold sorts all unfolded keys, and
 * writes them a slice a transaction, so that commits go on in between; its last slice trims the log. */
#ifndef STEMMA_STORE_SQLITE_FOLD_H
#define STEMMA_STORE_SQLITE_FOLD_H

#include "store/sqlite/log.h"

/* Zeroed, no fold is under way. */
struct fold {
    struct overlay_entry **entries; /* Only a fold removes entries from the overlay, so these last. */
    size_t count, done;
    int64_t through; /* The log's last id when it began. */
    double overdue;  /* How far the backlog was past its bound by then, as a share of the fold. */
};

void fold_abandon(struct fold *fold);
/* After a commit: as much as keeps the log within its bounds, and so in proportion to the commit. */
void fold_keep_pace(struct fold *fold, struct log *log, int64_t now_ms);
/* One transaction at most. True if there is more to do. */
bool fold_tidy(struct fold *fold, struct log *log, int64_t now_ms);
/* Folds all that was logged before the call, giving way between slices. */
void fold_all(struct fold *fold, struct log *log);

#endif
