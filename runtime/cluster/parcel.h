/* Envelopes into parcels, one for each node that they go to, and out again. A parcel's body is a run of
 * envelopes, in which one that has the payload of the one before it leaves that out. */
#ifndef STEMMA_CLUSTER_PARCEL_H
#define STEMMA_CLUSTER_PARCEL_H

#include "cluster/memo.h"
#include "store/commons.h"

/* With all but the first two zeroed, it is empty. */
struct packing {
    struct memos *memos;
    uint64_t own_run;
    struct buffer parcels, drafts;
    uint64_t messages, payloads, bytes; /* The second counts a repeated one once. */
};

/* An envelope with no `to` is for the member whose run is its `to_incarnation`, and is dropped if that has
 * gone. The envelopes must last until packing_finish. */
void packing_add(struct packing *packing, struct bytes envelopes, bool ahead, const struct roster *roster);
/* Fills in the parcels, which last until packing_free. */
void packing_finish(struct packing *packing, struct mail *mail);
void packing_free(struct packing *packing);

struct unpacking {
    struct parcel parcel;
    struct bytes payload;
};

/* Gives the next of the envelopes that the parcel has been taken for. */
bool parcel_next(struct unpacking *unpacking, struct envelope *envelope);

#endif
