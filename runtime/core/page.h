/* A page is a run of records that an instance keeps in a row of their own, so that it need not hold them all
 * in memory. It only grows, and commits with its owner. A core keeps the pages that were used last.
 * Ownership: the owner's, which must remember which pages it has. Threads: its worker. */
#ifndef STEMMA_CORE_PAGE_H
#define STEMMA_CORE_PAGE_H

#include "base/buffer.h"
#include "base/ring.h"
#include "store/store.h"

struct core;

enum page_state { PAGE_AWAY, PAGE_LOADING, PAGE_HERE };

struct page {
    struct instance *owner;
    uint64_t number;
    struct link age;     /* Among those that are here, or loading. */
    struct link changed; /* Since the last commit. */
    struct buffer body, starts;
    size_t stored_bytes; /* Of the body. */
    uint64_t commit;
    uint64_t settled; /* 1 + the core's `moves` when it was last written, or 0. */
    uint8_t state;
    bool exists; /* In the store. */
    bool unread; /* Since it was loaded. */
};

struct pages {
    struct link *here, *loading, *changed;
    struct buffer loose_rows; /* For the next commit, and of no instance. */
    size_t bytes;
    uint64_t moves; /* Times that a page may have come to be in another store than its owner. */
};

/* For a new one, or one that is `stored`. The number must be the owner's only use of it. */
void page_open(struct core *core, struct page *page, struct instance *owner, uint64_t number, bool stored);
/* Lets go of it in memory; the second also in the store. */
void page_close(struct core *core, struct page *page);
void page_delete(struct core *core, struct page *page);

/* Whether it is here. If not, it is loaded, and then its owner gets a turn. */
bool page_fetch(struct core *core, struct page *page);
/* These two are for one that is here, as it stays until the end of the turn. */
void page_append(struct core *core, struct page *page, struct bytes record);
struct bytes page_record(struct core *core, struct page *page, size_t index);

/* For the rest of the core. */
bool page_is_path(struct bytes path);
void pages_loaded(struct core *core, struct bytes path, const struct row *row);
void pages_seal(struct core *core, uint64_t number, struct buffer *rows);
bool pages_are_crowded(const struct core *core);
void pages_evict(struct core *core, uint64_t committed);

#endif
