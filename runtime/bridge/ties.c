/* A tie is to the instance here, and from the one there. Those of conversations and subscriptions are kept
 * only so that the bridge's end can tell this side that the other is gone. */
#include "bridge/parts.h"

static uint64_t pair_id(enum kept kind, const struct place *here, const struct place *there) {
    return item_name(LIST_KEPT, here->hash + kind, there->hash);
}

static void untie(struct bridge *bridge, enum kept kind, struct party here, struct party there) {
    struct message *old = item_find(bridge->instance, LIST_KEPT, pair_id(kind, here.place, there.place));
    if (old) kept_drop(bridge, old);
}

static void tie(struct bridge *bridge, enum kept kind, struct party here, struct party there) {
    untie(bridge, kind, here, there);
    struct message *kept = message_bare(MESSAGE_HOLDINGS);
    kept->to = place_hold(here.place);
    kept->to_incarnation = here.incarnation;
    kept->from = place_hold(there.place);
    kept->from_incarnation = there.incarnation;
    kept_add(bridge, kind, pair_id(kind, here.place, there.place), kept);
}

void ties_note(struct bridge *bridge, enum crossing crossing, enum tag reply_tag, struct party here,
               struct party there) {
    if (reply_tag == TAG_CONVERSATION) tie(bridge, KEPT_CONVERSATION, here, there);
    if (reply_tag == TAG_SUBSCRIPTION) tie(bridge, KEPT_SUBSCRIPTION, here, there);
    if (crossing == CROSS_ENDED) untie(bridge, KEPT_CONVERSATION, here, there);
    if (crossing == CROSS_UNSUBSCRIBE) untie(bridge, KEPT_SUBSCRIPTION, here, there);
    if (crossing == CROSS_HOLD) tie(bridge, KEPT_HOLD, here, there);
    if (crossing != CROSS_RELEASE) return;
    untie(bridge, KEPT_HOLD, here, there);
    /* Those that are still unwelcome are held again at their next message. */
    if (!bridge->is_crowded) pressure_release(bridge->core, bridge->instance);
}

/* A hold may come from above the receiver: from a parent that has yet to spawn it, or from a further bridge.
 */
bool ties_hold(struct bridge *bridge, const struct message *message) {
    if (!bridge->counts[KEPT_HOLD]) return false;
    const struct place *sender = message_sender(message), *mount = bridge->instance->place;
    for (struct bytes path = place_path(message->to); path.size > mount->size; path = path_parent(path)) {
        const struct place *there = place_find(&bridge->core->places, path);
        if (there &&
            item_find(bridge->instance, LIST_KEPT, pair_id(KEPT_HOLD, sender ? sender : mount, there)))
            return true;
    }
    return false;
}

void ties_close(struct bridge *bridge) {
    struct core *core = bridge->core;
    struct error error;
    struct buffer lost = {0};
    error_set(&error, STEMMA_LOST, "%.*s has ended", BYTES_ARGS(instance_path(bridge->instance)));
    error_pack(&lost, &error, 0);
    EACH_ITEM(struct message, kept, bridge->instance, LIST_KEPT) {
        if (!kept_is(kept, KEPT_CONVERSATION) && !kept_is(kept, KEPT_SUBSCRIPTION)) continue;
        struct message *notice = kept_is(kept, KEPT_CONVERSATION)
                                     ? outcome_notice(core, STATUS_LOST, buffer_bytes(&lost))
                                     : message_bare(MESSAGE_UNSUBSCRIBE);
        notice->from = place_hold(kept->from);
        notice->from_incarnation = kept->from_incarnation;
        post_to(core, NULL, kept->to, kept->to_incarnation, notice);
        kept_drop(bridge, kept);
    }
    buffer_free(&lost);
}
