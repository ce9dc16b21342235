/* Where a node keeps everything. An instance is a row: some columns to search by, and a body that only
 * the core reads. A commit is one append to a log, which the store folds into rows when it sees fit;
 * every read answers as if it had.
 * Ownership: arguments are borrowed; what a visitor gets lasts for the visit, and it may not call the store.
 * Threads: any; calls take turns, and long ones give way now and then. They block, so workers leave them to
 * the engine's store thread.
 * Errors are `unavailable`. After one from a write the store's content is unknown: stop, and recover. */
#ifndef STEMMA_STORE_STORE_H
#define STEMMA_STORE_STORE_H

#include "base/calendar.h"
#include "store/partitions.h"

enum { STORE_FORMAT = 1 };
/* What users call the store that has no name. */
#define STORE_MAIN "main"

/* Stored: only ever add to these. */
enum status {
    STATUS_RUNNING,
    STATUS_SUSPENDED,
    STATUS_STALLED,
    STATUS_ENDING,
    STATUS_COMPLETED,
    STATUS_FAILED,
    STATUS_CANCELLED,
    STATUS_TERMINATED,
    STATUS_LOST,
    STATUS_HANGUP,  /* Of a conversation, never of a row. */
    STATUS_FORWARD, /* No instance: says that the child at this path was placed elsewhere. */
    STATUS_SHADOW,  /* No instance: what a memory-only one owes to durable ones, should it be lost. */
    STATUS_KEY,     /* No instance: an idempotency key. */
    STATUS_TOTALS,  /* No instance: the roll-up of all roots. */
    STATUS_PAGE,    /* No instance: a part of a queue's backlog. */
    STATUS_FAULTS,  /* No instance: the faults that an ended one has left. */
    STATUS_OUTBOX,  /* No instance: keeps a named store in step with the main one. */
};
const char *status_name(enum status status);
static inline bool status_is_live(enum status status) { return status <= STATUS_ENDING; }

/* Whether such a row of a tree goes to another store by ROW_CARRY, and not by its own instance's doing. */
static inline bool status_is_carried(enum status status) {
    return !status_is_live(status) &&
           (status <= STATUS_FORWARD || status == STATUS_PAGE || status == STATUS_FAULTS);
}

/* The last is for a store with `names` alone: it takes the row as it is to `store`, and must be `astray`. */
enum row_change { ROW_REPLACE, ROW_APPEND, ROW_DELETE, ROW_CARRY };

struct row {
    /* The key. `scope` is the size of the path's prefix that chose its partition. */
    struct bytes path;
    uint32_t scope;
    uint32_t partition;
    enum row_change change; /* In a commit: what happens to the body. The columns are always replaced. */
    uint8_t store;          /* 0 for the main one, or 1 + its place among the `names`. */
    bool astray;            /* In a commit: so far it may have been in another of them. */
    uint64_t incarnation;
    uint32_t version; /* Of the process that the path names. */
    enum status status;
    uint32_t faults;
    int64_t wake_ms;   /* When it has work to do, or NEVER_MS. */
    int64_t expire_ms; /* When the store deletes it, or NEVER_MS. */
    struct bytes body;
};

/* A commit's rows are packed back to back. row_pack_begin writes all but the body, which the caller
 * then appends to `out`, and returns a mark for row_pack_end. */
size_t row_pack_begin(struct buffer *out, const struct row *row);
void row_pack_end(struct buffer *out, size_t mark);
/* Both at once, for a row that has its body, if any. */
void row_pack(struct buffer *out, const struct row *row);

struct commit {
    uint64_t number; /* Rises, with gaps. */
    int64_t time_ms;
    const struct bytes *parts; /* Packed rows; a key is in one part only. Parts may be empty. */
    size_t part_count;
    struct bytes transit;    /* Messages between instances at this cut. Replaces the last commit's. */
    const struct mail *mail; /* See commons.h; NULL for none. */
};

struct row_filter {
    struct bytes top;     /* This path and those below it; empty for all. */
    unsigned max_depth;   /* In segments from the root; 0 for any. */
    struct bytes process; /* Empty for any. */
    uint32_t version;     /* 0 for any. */
    uint32_t statuses;    /* A bit for each status that is wanted. */
    bool faulty;          /* Only those with faults. */
    struct bytes after;   /* Only paths beyond this one. */
    size_t limit;         /* 0 for none. */
    int64_t now_ms;       /* Rows that have expired by then are left out. */
    bool raw; /* Also those that no message can reach; and the limit does not part rows with one path. */
};
/* All but `limit`. */
bool row_matches(const struct row *row, const struct row_filter *filter);

/* Zeroed, it is before the first row. Its owner frees `path`. */
struct wake_cursor {
    int64_t wake_ms;
    struct buffer path;
    uint32_t scope;
};

struct version_row {
    struct bytes process;
    uint32_t number;
    bool current;
    int64_t deployed_ms;
    struct bytes traits;   /* What the core needs to know without running it. */
    struct bytes digest;   /* Names the source, which versions may share. */
    struct bytes source;   /* Written by `deploy` alone, and read by `source` alone. */
    struct bytes rollback; /* If `deploy` is given one, it becomes the process's note of the kind below. */
};
#define STORE_ROLLBACK_NOTE "rollback"

typedef void (*row_visitor)(void *context, const struct row *row);
typedef void (*version_visitor)(void *context, const struct version_row *version);
typedef void (*count_visitor)(void *context, struct bytes process, uint32_t version, uint64_t live);
typedef void (*note_visitor)(void *context, struct bytes name, struct bytes value);

struct store {
    struct commons *commons;  /* NULL unless nodes can share it. */
    const char *const *names; /* Of the further stores that it spans; see named/named.h. */
    size_t name_count;

    /* The last commit's number and time, 0 in a new store, and its transit. */
    int (*recover)(struct store *, uint64_t *number, int64_t *time_ms, struct buffer *transit,
                   struct error *);
    /* On disk, whole, when it returns. */
    int (*commit)(struct store *, const struct commit *, struct error *);
    /* One bounded piece of background work: folding, and deleting what has expired. */
    int (*tidy)(struct store *, int64_t now_ms, bool *more, struct error *);

    /* Visits the row under a key, with its whole body, if there is one; also if it has expired. */
    int (*load)(struct store *, struct bytes path, uint32_t scope, row_visitor, void *, struct error *);
    /* Optional: the same for several keys, in their order, where each call costs a round trip. */
    int (*load_many)(struct store *, const struct row *keys, size_t count, row_visitor, void *,
                     struct error *);
    /* Visits rows without their bodies, in the byte order of their paths. */
    int (*list)(struct store *, const struct row_filter *, row_visitor, void *, struct error *);
    /* Visits up to `limit` rows past the cursor that wake by `until_ms`, soonest first and without their
     * bodies, and moves the cursor. `next_ms` is when the first row left over wakes, or NEVER_MS. */
    int (*due)(struct store *, struct wake_cursor *, int64_t until_ms, size_t limit, row_visitor, void *,
               int64_t *next_ms, struct error *);
    /* Visits each version that has live rows, perhaps in several parts. */
    int (*count)(struct store *, count_visitor, void *, struct error *);

    /* In one transaction, adds those of the versions that are new and makes each of them current. */
    int (*deploy)(struct store *, const struct version_row *, size_t count, struct error *);
    /* Visits all, by process and number. */
    int (*versions)(struct store *, version_visitor, void *, struct error *);
    int (*source)(struct store *, struct bytes digest, struct buffer *out, struct error *);

    /* Notes are the node's own few small facts, such as tokens, by kind and name. The first is on disk when
     * it returns, and deletes for an empty value; the second visits a kind, by name, or for NULL
     * the kinds, as names. */
    int (*set_note)(struct store *, const char *kind, struct bytes name, struct bytes value, struct error *);
    int (*notes)(struct store *, const char *kind, note_visitor, void *, struct error *);

    /* Makes `folder`, an absolute path, a data folder that holds all up to some commit during the call,
     * while others go on. `exists` if it holds a store. A failure to write the copy does this store no harm.
     */
    int (*backup)(struct store *, const char *folder, uint64_t *size, struct error *);

    /* Optional, for one without commons: `unavailable` while a database of its is away. It never waits. */
    int (*check)(struct store *, struct error *);
    void (*close)(struct store *);
};

/* Makes the folder if need be, and is `refused` while another holds it. NULL is a store in memory. */
int store_open_sqlite(const char *folder, struct store **store, struct error *error);
/* Makes its tables if need be. The store has `commons`, and commits only once it has joined. */
int store_open_postgresql(const char *url, struct store **store, struct error *error);

#endif
