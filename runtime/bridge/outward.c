/* From a message that is addressed below the bridge, to an envelope in its outbox. */
#include "base/mention.h"
#include "bridge/parts.h"
#include "broker/broker.h"

void outward_bury(struct bridge *bridge, const struct envelope *sent, enum error_code code) {
    struct message *letter = message_new(MESSAGE_SEND, sent->name, sent->payload, sent->extra);
    struct error unused; /* With no path, it is a letter for the bridge itself. */
    if (customs_place(bridge, sent->to, &letter->to, &unused))
        letter->to = place_hold(bridge->instance->place);
    broker_rescue(bridge->core, letter, code);
    message_free(&bridge->core->places, letter);
}

static bool is_mail(enum crossing crossing) {
    return crossing == CROSS_CALL || crossing == CROSS_SEND || crossing == CROSS_DELIVER;
}

static int check(struct bridge *bridge, const struct message *message, enum crossing crossing,
                 struct error *error) {
    enum bridge_role unused;
    if (crossing == CROSS_BROKER && customs_broker_role(message_extra(message), &unused, error))
        return (int)error->code;
    if (!message_has(message, MESSAGE_ASKS) || crossing == CROSS_DELIVER) return 0;
    enum error_code trouble = bridge->trouble.code;
    if (trouble && (trouble != STEMMA_UNAVAILABLE || asks_is_impatient(message, crossing)))
        return standing_explain(bridge, error);
    if (bridge_is_astray(bridge) && !message_sender(message) && crossing != CROSS_SEND)
        return standing_explain(bridge, error);
    if (message_sender(message) || !is_mail(crossing)) return 0;
    if (outbox_is_full(bridge, 1))
        return error_set(error, STEMMA_FULL, "%.*s has %zu messages waiting; try again later",
                         BYTES_ARGS(instance_path(bridge->instance)), bridge->counts[KEPT_OUTGOING]);
    if (!ties_hold(bridge, message)) return 0;
    return error_set(error, STEMMA_FULL, "%.*s has too many messages queued; try again later",
                     BYTES_ARGS(place_path(message->to)));
}

static void enqueue(struct bridge *bridge, const struct message *message, enum crossing crossing) {
    const struct place *sender = message_sender(message);
    size_t mount = bridge->instance->place->size;
    struct envelope envelope = message_envelope(message);
    envelope.kind = (enum message_kind)crossing;
    envelope.flags &= wire_rules[crossing].flags;
    envelope.scope = envelope.asked = 0;
    envelope.to = (struct bytes){envelope.to.data + mount, envelope.to.size - mount};
    envelope.to_incarnation = envelope.to.size ? bridge_mask(bridge, message->to_incarnation) : 0;
    envelope.from = place_path(sender);
    envelope.from_incarnation = sender ? message->from_incarnation : 0;
    envelope.time_ms = message->time_ms ? MAX(message->time_ms - bridge->core->now_ms, 1) : 0;
    uint64_t ticket = envelope.flags & MESSAGE_ASKS ? asks_add(bridge, message, crossing) : 0;
    if (ticket) envelope.ref = wire_tag(ticket, crossing);

    bool is_answer = crossing == CROSS_REPLY && message_has(message, MESSAGE_OK);
    enum tag tag = is_answer ? (enum tag)(message->ref & TAG_BITS) : TAG_VALUE;
    struct buffer censored = {0};
    if (tag == TAG_DESCRIPTION && bridge->prefix.size) {
        mention_censor(buffer_bytes(&bridge->prefix), envelope.payload, &censored);
        envelope.payload = buffer_bytes(&censored);
    }
    if (sender && crossing != CROSS_HOLD && crossing != CROSS_RELEASE)
        ties_note(bridge, crossing, tag, (struct party){message->from, message->from_incarnation},
                  (struct party){message->to, message->to_incarnation});
    outbox_add(bridge, &envelope, ticket);
    buffer_free(&censored);
}

static void slow_sender(struct bridge *bridge, const struct message *message) {
    bridge->is_crowded |= outbox_is_full(bridge, 1);
    if (outbox_is_full(bridge, 1) || ties_hold(bridge, message))
        pressure_hold(bridge->core, bridge->instance, message);
}

void outward_carry(struct core *core, struct instance *instance, struct message *message) {
    struct bridge *bridge = bridge_of(instance);
    enum crossing crossing = wire_crossing(message->item.kind);
    struct error error;
    if (crossing >= CROSS_BOUNCE) {
        post_refusal(core, instance, message, STEMMA_REFUSED,
                     "%.*s is beyond a bridge, which carries no events or upgrades",
                     BYTES_ARGS(place_path(message->to)));
        return;
    }
    if (crossing == CROSS_WITHDRAW) {
        asks_withdraw(bridge, message);
    } else if (check(bridge, message, crossing, &error)) {
        asks_turn_down(bridge, message, crossing, &error, false);
    } else {
        /* A client's send is safe from here on, whether or not the other side is there. */
        if (crossing == CROSS_SEND) post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
        enqueue(bridge, message, crossing);
        if (crossing < CROSS_REPLY || crossing == CROSS_DELIVER) slow_sender(bridge, message);
    }
    message_free(&core->places, message);
}
