/* A consumer's side of its subscriptions: a tie for each, so that its end can tell the queue or topic.
 * A queue's delivery is a request, whose reply says how it went. */
#include "core/parts/mail.h"
#include "core/parts/ties.h"

void subscription_give_back(struct core *core, struct instance *instance, const struct place *place,
                            const struct message *begun) {
    EACH_ITEM(struct message, message, instance, LIST_MAIL) {
        if (!message_has(message, MESSAGE_DELIVERY) || message->from != place || message == begun) continue;
        item_remove(core, instance, &message->item);
        post_ended(core, instance, message);
    }
    pressure_ease(core, instance);
}

void subscription_end_all(struct core *core, struct instance *instance) {
    EACH_ITEM(struct message, tie, instance, LIST_TIES) {
        if (tie->item.kind != MESSAGE_SUBSCRIBE) continue;
        post_to(core, instance, tie->from, 0, message_bare(MESSAGE_UNSUBSCRIBE));
        item_drop(core, instance, &tie->item);
    }
}

void subscription_deliver(struct core *core, struct instance *instance, struct message *message) {
    if (message->item.kind == MESSAGE_UNSUBSCRIBE) { /* The queue or topic has ended. */
        tie_drop(core, instance, message->from, MESSAGE_SUBSCRIBE);
        message_free(&core->places, message);
    } else if (!item_find(instance, LIST_TIES, tie_id(message->from, MESSAGE_SUBSCRIBE))) {
        post_ended(core, instance, message);
    } else if (message_has(message, MESSAGE_ASKS)) {
        message->item.kind = MESSAGE_CALL;
        deliver_mail(core, instance, message);
    } else {
        message->item.kind = MESSAGE_SEND;
        deliver_mail(core, instance, message);
        pressure_apply(core, instance, message);
    }
}
