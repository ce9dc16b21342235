/* The xid of a prepared transaction: an instance, so that it is unique and can be listed, which leads to the
 * transaction that spawned it. */
#include "base/pack.h"
#include "base/quote.h"
#include "broker/parts.h"

bool prepared_refuse_mail(struct core *core, struct instance *instance, struct message *message) {
    if (message->item.kind != MESSAGE_SEND && message->item.kind != MESSAGE_CALL) return false;
    post_refusal(core, instance, message, STEMMA_NO_HANDLER, "%.*s is a transaction, and takes no messages",
                 BYTES_ARGS(instance_path(instance)));
    return true;
}

void prepared_refuse_absent(struct core *core, struct message *ask) {
    struct broker_request request = broker_request_of(ask);
    if (request.tx.size) {
        post_refusal(core, NULL, ask, STEMMA_NOT_FOUND,
                     "there is no transaction %s: it has ended, or was never begun",
                     quote_text(request.tx).text);
    } else {
        post_refusal(core, NULL, ask, STEMMA_NOT_FOUND, "no transaction is prepared under the xid %s",
                     quote_text(request.xid).text);
    }
}

void prepared_forward(struct core *core, struct message *message, struct message *ask) {
    if (ask) {
        message->item.flags = ask->item.flags;
        message->from = place_hold(ask->from);
        message->from_incarnation = ask->from_incarnation;
        message->ref = ask->ref;
        message_free(&core->places, ask);
    }
    post(core, NULL, message);
}

static void start(struct core *core, struct instance *instance, const struct message *spawn) {
    if (!spawn->from || built_in_at(core, place_path(spawn->from)) != &transaction_process) return;
    struct message *link = holding_add(core, instance, HOLDING_STANDING, 0, NO_BYTES);
    link->from = place_hold(spawn->from);
    link->from_incarnation = spawn->from_incarnation;
}

static bool on_arrival(struct core *core, struct instance *instance, struct message *message) {
    const struct message *link = holding_find(instance, HOLDING_STANDING, 0);
    if (message->item.kind != MESSAGE_BROKER) return prepared_refuse_mail(core, instance, message);
    if (!link) {
        post_refusal(core, instance, message, STEMMA_NOT_FOUND, "the transaction has ended");
    } else if (broker_request_of(message).verb == BROKER_CLOSE) {
        holding_drop(core, instance, HOLDING_STANDING, 0);
        deliver_watcher(core, instance, message);
    } else {
        struct message *onward = message_new(MESSAGE_BROKER, NO_BYTES, NO_BYTES, message_extra(message));
        onward->to = place_hold(link->from);
        onward->to_incarnation = link->from_incarnation;
        prepared_forward(core, onward, message);
    }
    return true;
}

static void take_turn(struct core *core, struct instance *instance) {
    const struct message *link = holding_find(instance, HOLDING_STANDING, 0);
    if (link && !instance->phase) return;
    if (link) post_to(core, instance, link->from, link->from_incarnation, message_bare(MESSAGE_TERMINATE));
    holding_drop(core, instance, HOLDING_STANDING, 0);
    ending_begin(core, instance, STATUS_COMPLETED, NO_BYTES);
    instance->flags &= ~INSTANCE_LINGERS;
}

static void show(struct core *core, struct instance *instance, struct buffer *out) {
    (void)core;
    const struct message *link = holding_find(instance, HOLDING_STANDING, 0);
    pack_map(out, 1);
    pack_text(out, "transaction");
    pack_string(out, place_path(link ? link->from : NULL));
}

const struct built_in prepared_process = {.name = "_prepared",
                                          .start = start,
                                          .deliver = on_arrival,
                                          .turn = take_turn,
                                          .show = show,
                                          .refuse_absent = prepared_refuse_absent};
