/* Envelopes into parcels, one for each node that they go to, and out again. A parcel's body is a run of
 * envelopes, in which one that has the payload of the one before it leaves that out. In answers
 * that are MESSAGE_PUBLISHED, a record that an earlier one has brought is left out too. */
#ifndef STEMMA_CLUSTER_PARCEL_H
#define STEMMA_CLUSTER_PARCEL_H

#include "core/message.h"
#include "core/roster.h"
#include "store/commons.h"

/* Zeroed, it is empty. */
struct packing {
    struct buffer parcels, drafts, folded;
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
    struct buffer shared, answer;
};

/* Gives the next of the envelopes that the parcel has been taken for. It lasts until the next call, and the
 * calls must go on to the end. */
bool parcel_next(struct unpacking *unpacking, struct envelope *envelope);

#endif
