/* What a store that several nodes share adds to store.h: members, their leases, and the mail between them.
 * The store decides nothing. It only makes each call atomic, and refuses the writes of a buried member.
 *
 * Such a store differs from store.h in this:
 * - `recover` gives no transit, and the number and time of no commit: each run is a new member.
 * - `commit`, `load`, `due` and `tidy` are for the partitions that this member has leased.
 * - `commit` asks the database even if it has nothing to write, and fails unless this is still a member.
 * - `list` and `count` see all of this member's commits, and of another's those before its last `flush`.
 * - `deploy` is `exists`, and adds nothing, if one of the numbers is taken by another digest.
 * - While the database is away, `commit`, `load`, `due`, `tidy` and `source` wait for it, and take effect
 *   once. They fail only for good: when buried, abandoned, or on damage. Every other call, here too, fails
 *   within a few seconds with `unavailable`, does the store no harm, and may be tried again.
 *
 * Threads: `beat` has a thread to itself, and waits for no other call. So has `await` with `take`. */
#ifndef STEMMA_STORE_COMMONS_H
#define STEMMA_STORE_COMMONS_H

#include "store/store.h"

struct member {
    uint64_t run; /* Never 0. */
    struct bytes name;
    struct bytes terms; /* What its config says that others must agree with. */
    int64_t joined_ms;
    uint64_t beats;
    bool connected; /* False once the database has seen its process go. */
    bool draining;
    struct partitions leased;
    uint64_t seen_stamp; /* For `join` alone. */
};

/* Messages for one member, or for whoever holds some partitions. */
struct parcel {
    int64_t id;   /* Given by the store, and greater than that of any parcel committed before. */
    uint64_t run; /* The member that it is for, or 0. */
    struct partitions partitions; /* Those that have yet to take their part. */
    bool ahead;                   /* It is taken before all that are not. */
    struct bytes body;
};

/* The store deletes a parcel once it is for no partition; one for a member at its first receipt. */
struct receipt {
    int64_t id;
    struct partitions partitions;
};

/* Part of a commit. The members that the parcels are for are woken afterwards. */
struct mail {
    const struct parcel *parcels;
    size_t parcel_count;
    const struct receipt *receipts; /* An id may come more than once. */
    size_t receipt_count;
};

typedef void (*member_visitor)(void *context, const struct member *member);
typedef void (*parcel_visitor)(void *context, const struct parcel *parcel);

/* The *stamp* rises with each join, burial, claim, release, drain, deploy and note, which also wake every
 * member. One rise is for one of them, and one member: roll_hides_changes counts on that. A call that is made
 * by a buried member, and would change something, is `lost`. */
struct commons {
    /* With no partitions. Uses the run, name and terms. It is `exists`, and does nothing, if `seen_stamp` is
     * neither 0 nor still the stamp. */
    int (*join)(struct commons *, const struct member *, struct error *);
    /* Adds one to this member's beats, and reads the database's clock. */
    int (*beat)(struct commons *, int64_t *now_ms, struct error *);
    /* Visits all, by run, as of `stamp`. It may come before `join`. */
    int (*members)(struct commons *, member_visitor, void *, uint64_t *stamp, struct error *);
    int (*set_draining)(struct commons *, uint64_t run, bool draining, struct error *);

    /* Leases those of them that nobody has. `leased` is then all that this member has. */
    int (*claim)(struct commons *, struct partitions wanted, struct partitions *leased, struct error *);
    /* Puts what this member has committed where all can read it. */
    int (*flush)(struct commons *, struct error *);
    /* The same, and gives these up. No later commit has a row of theirs. */
    int (*release)(struct commons *, struct partitions, struct error *);
    /* Fences a member, so that no commit of it gets in any more, and flushes for it. Its last transit becomes
     * a parcel ahead, for its partitions, which are then free, and parcels for it are dropped. Nothing is
     * done if there is no such member. Whoever stops halfway leaves it fenced, for another to finish. A
     * member leaves by burying itself. */
    int (*bury)(struct commons *, uint64_t run, struct error *);

    /* Returns when this member has been woken since the last `take`, or `nudge`d, or after the time. */
    void (*await)(struct commons *, int timeout_ms);
    void (*nudge)(struct commons *);
    /* Visits the parcels for this member and for these partitions, but for what `known` covers: first those
     * ahead, then by id. Each has as `partitions` only those that it is given for. It stops after the one
     * that passes `most_bytes`. `stamp` is as of the same moment, or later. */
    int (*take)(struct commons *, struct partitions, const struct receipt *known, size_t known_count,
                size_t most_bytes, parcel_visitor, void *, uint64_t *stamp, struct error *);

    /* From any thread: calls that wait for the database, now or later, fail instead. */
    void (*abandon)(struct commons *);
};

#endif
