/* From a batch of frames to messages, each once. A frame that is refused counts as received all the same, so
 * that it holds up none behind it. */
#include <inttypes.h>

#include "base/pack.h"
#include "base/quote.h"
#include "bridge/parts.h"

/* Their clients are the bridge itself, so that what is for those comes back to it. */
static void sign(struct bridge *bridge, const struct frame *frame, struct place *sender,
                 struct message *message) {
    bool is_client = sender == bridge->instance->place;
    message->from = place_hold(sender);
    message->from_incarnation =
        is_client ? bridge->instance->incarnation : bridge_mask(bridge, frame->envelope.from_incarnation);
    message->item.flags |= MESSAGE_FROM_DURABLE;
    if (is_client) message->item.flags |= MESSAGE_FOR_CLIENT;
    if (is_client && frame->crossing == CROSS_SEND) message->item.flags |= MESSAGE_HOLDABLE;
}

static void refuse(struct bridge *bridge, const struct frame *frame, const struct error *error) {
    const struct envelope *envelope = &frame->envelope;
    struct envelope back = {.ref = envelope->ref};
    struct buffer packed = {0};
    bridge->refused++;
    if (envelope->flags & MESSAGE_ASKS) {
        error_pack(&packed, error, 0);
        back.kind = (enum message_kind)CROSS_REPLY;
        back.payload = buffer_bytes(&packed);
    } else {
        standing_complain(bridge, LOG_WARN, "a message for %s was refused: %s", quote_text(envelope->to).text,
                          error->message);
        pack_array(&packed, 3);
        pack_text(&packed, error->message);
        pack_uint32(&packed, frame->crossing);
        pack_blob(&packed, envelope->extra);
        back = (struct envelope){
            .kind = (enum message_kind)CROSS_BOUNCE,
            .to = {envelope->to.data, MIN(envelope->to.size, (size_t)LIMITS_PATH_BYTES)},
            .name = {envelope->name.data, MIN(envelope->name.size, (size_t)LIMITS_NAME_BYTES)},
            .payload = envelope->payload,
            .extra = buffer_bytes(&packed)};
    }
    outbox_add(bridge, &back, 0);
    buffer_free(&packed);
}

static void on_bounce(struct bridge *bridge, const struct frame *frame) {
    struct frame sent = *frame;
    struct record record;
    struct bytes extra = frame->envelope.extra;
    record_read(&record, &extra);
    struct bytes why = record_bytes(&record);
    bool is_send = record_number(&record) == CROSS_SEND;
    sent.crossing = CROSS_SEND;
    sent.envelope.extra = record_bytes(&record);
    struct buffer payload = {0}, options = {0};
    struct error unfit;
    bool keeps = is_send && sent.envelope.name.size <= LIMITS_NAME_BYTES &&
                 !customs_value(bridge, sent.envelope.payload, SHAPE_VALUE, &payload, &unfit) &&
                 !customs_options(&sent, &options, &unfit);
    standing_complain(bridge, LOG_ERROR, "the other side has refused a message for %s%s: %s",
                      quote_text(sent.envelope.to).text, keeps ? ", which is in /queue:dead" : "",
                      quote_text(why).text);
    sent.envelope.payload = buffer_bytes(&payload);
    sent.envelope.extra = buffer_bytes(&options);
    if (keeps) outward_bury(bridge, &sent.envelope, STEMMA_REFUSED);
    buffer_free(&payload);
    buffer_free(&options);
}

/* A hold stays with the bridge, which slows only those who send there: the other side can stop nobody else.
 */
static void pass_in(struct bridge *bridge, const struct frame *frame, struct message *message) {
    struct core *core = bridge->core;
    enum crossing crossing = frame->crossing;
    ties_note(bridge, crossing, TAG_VALUE, (struct party){message->to, message->to_incarnation},
              (struct party){message->from, message->from_incarnation});
    bool is_late = crossing == CROSS_CALL && message->time_ms && message->time_ms <= core->now_ms;
    if (is_late) deliver_give_up(core, NULL, message, STEMMA_TIMEOUT, NO_BYTES, false);
    if (is_late || crossing == CROSS_HOLD || crossing == CROSS_RELEASE) {
        message_free(&core->places, message);
    } else {
        post(core, NULL, message);
    }
}

static void take(struct bridge *bridge, const struct frame *frame, struct bridge_rights rights) {
    if (frame->crossing == CROSS_REPLY || frame->crossing == CROSS_BOUNCE) {
        (frame->crossing == CROSS_REPLY ? asks_on_reply : on_bounce)(bridge, frame);
        return;
    }
    struct place *sender = NULL;
    struct message *message = NULL;
    struct error error;
    if (customs_place(bridge, frame->envelope.from, &sender, &error) ||
        customs_admit(bridge, frame, rights, &message, &error)) {
        refuse(bridge, frame, &error);
    } else {
        sign(bridge, frame, sender, message);
        pass_in(bridge, frame, message);
    }
    place_release(&bridge->core->places, sender);
}

int inward_take(struct bridge *bridge, struct mark mark, struct bytes frames, struct bridge_rights rights,
                struct error *error) {
    struct mark *received = &bridge->received;
    for (struct frame frame;; mark = (struct mark){mark.count + 1, frame.stamp}) {
        if (mark.count > received->count || (mark.count == received->count && mark.stamp != received->stamp))
            return error_set(error, STEMMA_LOST,
                             "the %" PRIu64 " messages that were sent are not the %" PRIu64
                             " that %.*s has received",
                             mark.count, received->count, BYTES_ARGS(instance_path(bridge->instance)));
        if (!wire_read_frame(&frames, &frame)) break;
        if (mark.count < received->count) continue;
        *received = (struct mark){mark.count + 1, frame.stamp};
        ledger_note(bridge->core, bridge->instance);
        take(bridge, &frame, rights);
    }
    return frames.size ? error_set(error, STEMMA_BAD_VALUE, "a batch ends within a message") : 0;
}
