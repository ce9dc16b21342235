/* A peer is a MESSAGE_PEER from it on LIST_TIES, which has MESSAGE_OK once a handshake has succeeded. Each
 * side makes it as the handshake begins, so that the other hears of an end that comes in the middle. */
#include "base/pack.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/ties.h"

enum { PEER_STATES = MESSAGE_OK | MESSAGE_INVITED | MESSAGE_GREETED };

struct message *peer_find(struct instance *instance, const struct place *place) {
    return place ? item_find(instance, LIST_TIES, tie_id(place, MESSAGE_PEER)) : NULL;
}

bool peer_is_kin(struct bytes own, struct bytes other) {
    return bytes_equal(own, path_parent(other)) || bytes_equal(other, path_parent(own));
}

/* `heard` is a message from the peer, if there is one yet. */
static void change(struct core *core, struct instance *instance, struct place *place,
                   const struct message *heard, uint32_t set, uint32_t cleared) {
    if (place == instance->place || peer_is_kin(instance_path(instance), place_path(place))) return;
    struct message *peer = peer_find(instance, place);
    if (peer) {
        item_remove(core, instance, &peer->item);
    } else if (cleared) {
        return; /* It has ended or hung up meanwhile. */
    } else {
        peer = message_bare(MESSAGE_PEER);
        peer->from = place_hold(place);
        peer->item.flags = MESSAGE_FROM_DURABLE;
    }
    if (heard) {
        peer->from_incarnation = heard->from_incarnation;
        peer->item.flags = (peer->item.flags & PEER_STATES) | (heard->item.flags & MESSAGE_FROM_DURABLE);
    }
    peer->item.flags = (peer->item.flags | set) & ~cleared;
    if (!(peer->item.flags & PEER_STATES)) {
        message_free(&core->places, peer);
        return;
    }
    peer->item.id = tie_id(place, MESSAGE_PEER);
    peer->item.marks = message_has(peer, MESSAGE_FROM_DURABLE) ? ITEM_OWED : 0;
    item_add(core, instance, LIST_TIES, &peer->item);
}

void peer_invite(struct core *core, struct instance *instance, struct place *place) {
    change(core, instance, place, NULL, MESSAGE_INVITED, 0);
}

void peer_on_answer(struct core *core, struct instance *instance, struct place *place,
                    const struct message *reply) {
    bool ok = message_has(reply, MESSAGE_OK);
    change(core, instance, place, ok ? reply : NULL, ok ? MESSAGE_OK : 0, MESSAGE_INVITED);
}

void peer_greet(struct core *core, struct instance *instance, const struct message *request) {
    change(core, instance, request->from, request, MESSAGE_GREETED, 0);
}

void peer_answer(struct core *core, struct instance *instance, const struct message *request, bool ok,
                 struct bytes value) {
    if (ok && bytes_equal(value, PACKED_FALSE)) {
        struct error error;
        error_set(&error, STEMMA_REFUSED, "%.*s refused the conversation",
                  BYTES_ARGS(instance_path(instance)));
        value = post_own_error(core, instance, &error);
        ok = false;
    }
    change(core, instance, request->from, NULL, ok ? MESSAGE_OK : 0, MESSAGE_GREETED);
    post_reply(core, instance, request, ok ? MESSAGE_OK : 0, ok ? NO_BYTES : value);
}

bool peer_part(struct core *core, struct instance *instance, const struct message *notice) {
    struct message *peer = peer_find(instance, notice->from);
    if (!peer || peer->from_incarnation != notice->from_incarnation) return false;
    item_drop(core, instance, &peer->item);
    return true;
}

static void tell(struct core *core, struct instance *instance, struct message *peer, enum status status,
                 struct bytes value) {
    if (message_has(peer, MESSAGE_OK | MESSAGE_INVITED))
        post_to(core, instance, peer->from, peer->from_incarnation, outcome_notice(core, status, value));
    item_drop(core, instance, &peer->item);
}

void peer_hang_up(struct core *core, struct instance *instance, const struct place *place) {
    struct message *peer = peer_find(instance, place);
    if (peer) tell(core, instance, peer, STATUS_HANGUP, NO_BYTES);
}

void peer_tell_all(struct core *core, struct instance *instance, enum status status, struct bytes value) {
    for (struct message *tie; (tie = item_first(instance, LIST_TIES));)
        tell(core, instance, tie, status, value);
}
