/* A process that is written in C. Its instances have the core's lifetimes, tree and storage, but no steps:
 * they act on a message as it arrives, and on the rest in their turn. All that lasts is in their items and
 * pages. Their mail, if they leave any for later, is on LIST_ASIDE.
 * Threads: the instance's worker, but for `check`. */
#ifndef STEMMA_CORE_BUILT_IN_H
#define STEMMA_CORE_BUILT_IN_H

#include "core/message.h"

struct built_in {
    const char *name;
    bool on_demand;
    bool (*is_reserved)(struct bytes path); /* Such a one is never made on demand. May be NULL. */
    const char *adopts; /* Anyone may spawn a child of this process below it. May be NULL. */
    /* Whether a spawn's input will do, and if so whether it asks for memory only. May be NULL. */
    int (*check)(struct bytes path, struct bytes input, bool *memory_only, struct error *);

    /* Makes its first items. */
    void (*start)(struct core *, struct instance *, const struct message *spawn);
    /* After that, and whenever it is loaded: gives what it works with beside its items. Both may be NULL. */
    void *(*wake)(struct core *, struct instance *);
    void (*sleep)(struct core *, void *mind);

    /* False, not taking it, if the message is the core's to deal with. */
    bool (*deliver)(struct core *, struct instance *, struct message *);
    /* Follows every arrival, alarm and loaded page, also while it is suspended. Once it is ending, one of
     * these has to clear INSTANCE_LINGERS. */
    void (*turn)(struct core *, struct instance *);
    /* Another node has gone (see core_run_is_live), or partitions have changed hands. May be NULL. */
    void (*bereave)(struct core *, struct instance *);
    /* It was memory only, and is lost but for the items that it owed. Appends messages for its own path,
     * which are routed once it has ended. May be NULL. */
    void (*lose)(struct core *, struct instance *, struct link **sequel);
    /* Brings its items up to date for a commit. May be NULL. */
    void (*seal)(struct core *, struct instance *);
    /* Appends its state, for people. */
    void (*show)(struct core *, struct instance *, struct buffer *out);
    /* Sees a one-way message for one of its paths that is about to be dropped. May be NULL. */
    bool (*rescue)(struct core *, const struct message *, enum error_code);
    /* Takes a MESSAGE_BROKER for one of its paths that has no instance, and refuses it. May be NULL. */
    void (*refuse_absent)(struct core *, struct message *);

    /* Only a mount has these. It is a root that takes every message for a path below it, and that the first
     * message makes, unless `admits` gives false, having taken that. */
    bool (*admits)(struct core *, struct bytes mount, struct message *);
    void (*carry)(struct core *, struct instance *, struct message *);
};

/* What the options of a send, call or subscription begin with, as the record in its `extra`. */
struct post_options {
    struct bytes headers, selector;
    int64_t ttl_ms;
    uint32_t prefetch;
};
/* With room for `more` fields. */
void built_in_pack_options(struct buffer *out, const struct post_options *options, unsigned more);

/* What a consumer is told of a delivery. */
struct label {
    uint64_t id;
    uint32_t attempt;
    struct bytes headers, sender, source;
};
void built_in_pack_label(struct buffer *out, const struct label *label);
struct label built_in_read_label(struct bytes packed);

#endif
