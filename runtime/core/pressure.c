/* A full receiver holds each sender until half of its mail is gone, or until the detective finds that it
 * waits for that sender. Each side has an item, from the other. */
#include "core/parts/deadlock.h"
#include "core/parts/mail.h"

static uint64_t hold_id(enum list list, const struct place *place, uint64_t incarnation) {
    return item_name(list, place->hash, incarnation);
}

static struct place *holdable_sender(const struct message *message) {
    return message_has(message, MESSAGE_HOLDABLE) ? message->from : message_sender(message);
}

void pressure_hold(struct core *core, struct instance *receiver, const struct message *message) {
    struct place *sender = holdable_sender(message);
    if (!sender || sender == receiver->place) return;
    uint64_t id = hold_id(LIST_HOLDING, sender, message->from_incarnation);
    struct message *holding = item_find(receiver, LIST_HOLDING, id);
    if (holding) {
        holding->ref = message->item.id;
        item_touch(core, receiver, &holding->item);
        return;
    }
    holding = message_bare(MESSAGE_HOLD);
    holding->ref = message->item.id;
    holding->item.id = id;
    holding->item.marks = message_has(message, MESSAGE_FROM_DURABLE) ? ITEM_OWED : 0;
    holding->from = place_hold(sender);
    holding->from_incarnation = message->from_incarnation;
    item_add(core, receiver, LIST_HOLDING, &holding->item);
    post_to(core, receiver, sender, message->from_incarnation, message_bare(MESSAGE_HOLD));
    if (!receiver->suspect) probe_suspect(core, receiver);
}

static void let_go(struct core *core, struct instance *receiver, const struct message *holding) {
    if (message_has(holding, MESSAGE_PARDONED)) return;
    post_to(core, receiver, holding->from, holding->from_incarnation, message_bare(MESSAGE_RELEASE));
}

void pressure_pass(struct core *core, struct instance *receiver, const struct message *message) {
    const struct place *sender = holdable_sender(message);
    struct message *holding =
        sender ? item_find(receiver, LIST_HOLDING, hold_id(LIST_HOLDING, sender, message->from_incarnation))
               : NULL;
    if (!holding || holding->ref != message->item.id) return;
    let_go(core, receiver, holding);
    item_drop(core, receiver, &holding->item);
}

void pressure_release(struct core *core, struct instance *receiver) {
    for (struct message *holding; (holding = item_first(receiver, LIST_HOLDING));) {
        let_go(core, receiver, holding);
        item_drop(core, receiver, &holding->item);
    }
}

void pressure_deliver(struct core *core, struct instance *instance, struct message *message) {
    core->counts.holds++;
    if (message->item.kind == MESSAGE_HOLD) {
        message->item.id = hold_id(LIST_HELD_BY, message->from, message->from_incarnation);
        item_add(core, instance, LIST_HELD_BY, &message->item);
        return;
    }
    if (message->item.kind == MESSAGE_RELEASE) {
        struct item *hold = item_find(instance, LIST_HELD_BY,
                                      hold_id(LIST_HELD_BY, message->from, message->from_incarnation));
        if (hold) item_drop(core, instance, hold);
        core_ready(core, instance);
    } else {
        struct message *holding = item_find(instance, LIST_HOLDING, message->ref);
        if (holding) {
            let_go(core, instance, holding);
            holding->item.flags |= MESSAGE_PARDONED;
            item_touch(core, instance, &holding->item);
        }
    }
    message_free(&core->places, message);
}
