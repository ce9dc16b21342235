/* What two nodes both remember of the published messages that one has lately sent to the other's clients. An
 * answer then names a message that has crossed before, by its serial. It relies on a member getting each
 * parcel once and in order.
 * Threads: one for the sending side, and one for the receiving side. */
#ifndef STEMMA_CLUSTER_MEMO_H
#define STEMMA_CLUSTER_MEMO_H

#include "base/ring.h"
#include "core/message.h"
#include "core/roster.h"

/* One side of it, for all other nodes. Zeroed, it is empty. */
struct memos {
    struct link *each;
    struct buffer payload;
};

static inline bool memos_concern(const struct envelope *envelope) {
    return envelope->kind == MESSAGE_REPLY && (envelope->flags & MESSAGE_PUBLISHED) && !envelope->to.size;
}

/* Both change the answer, whose payload then lasts until the next call. The first gives how many messages it
 * still carries. */
unsigned memos_fold(struct memos *memos, uint64_t own_run, struct envelope *answer);
void memos_unfold(struct memos *memos, struct envelope *answer);

/* The sender's, between commits: forgets the oldest, as the receiver will with the next answer. */
void memos_trim(struct memos *memos);
/* Forgets the nodes that had gone by the call before. So the receiver calls it when it has left no mail. */
void memos_sweep(struct memos *memos, const struct roster *roster);
void memos_free(struct memos *memos);

#endif
