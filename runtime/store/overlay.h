/* The rows that the log has changed and the tables have not yet: one entry a key, however often it changed.
 * Ownership: the overlay owns its entries, and copies what it is given. Threads: one at a time. */
#ifndef STEMMA_STORE_OVERLAY_H
#define STEMMA_STORE_OVERLAY_H

#include <glib.h>

#include "store/row.h"

struct overlay_entry {
    struct row row;  /* The sum of the changes, as one change. First, so that a bare row serves as a key. */
    int64_t through; /* The place in the log of the last of them. */
    struct buffer body;
    char path[];
};

struct overlay {
    GHashTable *entries;
    GTree *wakes; /* The entries that have a wake time, in the order of row_compare_wakes. */
};

void overlay_init(struct overlay *overlay);
void overlay_free(struct overlay *overlay);
size_t overlay_size(const struct overlay *overlay);

struct overlay_entry *overlay_find(const struct overlay *overlay, const struct row *key);
/* True if the key is new. */
bool overlay_apply(struct overlay *overlay, const struct row *change, int64_t through);
void overlay_remove(struct overlay *overlay, struct overlay_entry *entry);

/* All entries in the order of their keys. The caller frees the array. */
struct overlay_entry **overlay_sorted(const struct overlay *overlay);
/* The first row to wake after this one, or NULL. */
const struct row *overlay_next_wake(const struct overlay *overlay, const struct row *after);

#endif
