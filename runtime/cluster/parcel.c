#include "cluster/parcel.h"

/* Stored, as a flag that no message has. */
#define SAME_PAYLOAD (1U << 31)

struct draft {
    uint64_t owner; /* Only a guess, to put together what will be taken together. */
    struct parcel parcel;
    struct buffer body;
    struct bytes payload;
};

static struct draft *drafts_of(const struct packing *packing) {
    return (struct draft *)(void *)packing->drafts.data;
}
static size_t count_of(const struct packing *packing) { return packing->drafts.size / sizeof(struct draft); }

/* A partition's messages stay in one parcel even if the guess changes meanwhile, and so in order. */
static struct draft *draft_for(struct packing *packing, const struct draft *wanted, uint32_t partition) {
    struct draft *found = NULL;
    for (size_t i = 0; i < count_of(packing); i++) {
        struct draft *draft = &drafts_of(packing)[i];
        if (draft->parcel.run != wanted->parcel.run || draft->parcel.ahead != wanted->parcel.ahead) continue;
        if (partitions_have(&draft->parcel.partitions, partition)) return draft;
        if (draft->owner == wanted->owner) found = draft;
    }
    if (found) return found;
    buffer_append(&packing->drafts, wanted, sizeof *wanted);
    return &drafts_of(packing)[count_of(packing) - 1];
}

static void add(struct packing *packing, struct draft *draft, struct envelope *envelope) {
    packing->messages++;
    if (memos_concern(envelope)) {
        packing->payloads += memos_fold(packing->memos, packing->own_run, envelope);
        draft->payload = NO_BYTES;
    } else if (envelope->payload.size && bytes_equal(envelope->payload, draft->payload)) {
        envelope->flags |= SAME_PAYLOAD;
        envelope->payload = NO_BYTES;
    } else if (envelope->payload.size) {
        draft->payload = envelope->payload;
        packing->payloads++;
    }
    envelope_pack(&draft->body, envelope);
}

void packing_add(struct packing *packing, struct bytes envelopes, bool ahead, const struct roster *roster) {
    for (struct record record; record_read(&record, &envelopes);) {
        struct envelope envelope;
        envelope_read(&envelope, &record);
        if (envelope.to.size) {
            uint32_t partition = envelope_partition(envelope.to, envelope.scope);
            struct draft wanted = {.owner = roster->owners[partition], .parcel.ahead = ahead};
            struct draft *draft = draft_for(packing, &wanted, partition);
            partitions_add(&draft->parcel.partitions, partition);
            add(packing, draft, &envelope);
        } else if (roster_has(roster, envelope.to_incarnation)) {
            struct draft wanted = {.parcel.run = envelope.to_incarnation};
            add(packing, draft_for(packing, &wanted, 0), &envelope);
        }
    }
}

static void finish_drafts(struct packing *packing, bool for_members) {
    for (size_t i = 0; i < count_of(packing); i++) {
        struct draft *draft = &drafts_of(packing)[i];
        if ((draft->parcel.run != 0) != for_members) continue;
        draft->parcel.body = buffer_bytes(&draft->body);
        packing->bytes += draft->body.size;
        buffer_append(&packing->parcels, &draft->parcel, sizeof draft->parcel);
    }
}

/* Answers go last, so that whoever has one has also been handed what was sent with it. */
void packing_finish(struct packing *packing, struct mail *mail) {
    finish_drafts(packing, false);
    finish_drafts(packing, true);
    mail->parcels = (const struct parcel *)(void *)packing->parcels.data;
    mail->parcel_count = count_of(packing);
}

void packing_free(struct packing *packing) {
    for (size_t i = 0; i < count_of(packing); i++) buffer_free(&drafts_of(packing)[i].body);
    buffer_free(&packing->drafts);
    buffer_free(&packing->parcels);
}

/* A parcel that is ahead holds whatever a node had under way, its own affairs too. */
static bool is_for_taker(const struct parcel *parcel, const struct envelope *envelope) {
    enum message_kind kind = envelope->kind;
    if (parcel->run || kind == MESSAGE_UNMARK) return true;
    return envelope_is_for(envelope, &parcel->partitions) && kind != MESSAGE_LOAD &&
           kind != MESSAGE_FETCHED && kind != MESSAGE_TRANSACTED;
}

bool parcel_next(struct unpacking *unpacking, struct envelope *envelope) {
    for (struct record record; record_read(&record, &unpacking->parcel.body);) {
        envelope_read(envelope, &record);
        if (envelope->flags & SAME_PAYLOAD) envelope->payload = unpacking->payload;
        if (envelope->payload.size) unpacking->payload = envelope->payload;
        envelope->flags &= ~SAME_PAYLOAD;
        if (is_for_taker(&unpacking->parcel, envelope)) return true;
    }
    return false;
}
