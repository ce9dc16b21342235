/* An item's payload is the envelope, its `ref` the ticket, its `number` the stamp, and its time when it came.
 * It gets its number only as it leaves, so that until then it can be taken back. */
#include <inttypes.h>

#include "bridge/parts.h"

enum { MOST_BYTES = 64 << 20, BATCH_BYTES = 512 << 10, FIRST_BATCH_BYTES = 32 << 10, FRAME_BYTES = 24 };

static void note_unsent(struct bridge *bridge, struct message *outgoing) {
    if (outgoing->ref) g_hash_table_replace(bridge->unsent, &outgoing->ref, outgoing);
}

static void note_gone(struct bridge *bridge, const struct message *outgoing) {
    if (outgoing->ref && g_hash_table_lookup(bridge->unsent, &outgoing->ref) == outgoing)
        g_hash_table_remove(bridge->unsent, &outgoing->ref);
}

static void drop(struct bridge *bridge, struct message *outgoing) {
    note_gone(bridge, outgoing);
    bridge->outbox_bytes -= outgoing->payload_size;
    kept_drop(bridge, outgoing);
}

void outbox_restore(struct bridge *bridge) {
    uint64_t number = bridge->acknowledged.count;
    EACH_ITEM(struct message, outgoing, bridge->instance, LIST_ASIDE) {
        bridge->counts[KEPT_OUTGOING]++;
        bridge->outbox_bytes += outgoing->payload_size;
        if (++number > bridge->numbered) note_unsent(bridge, outgoing);
    }
}

void outbox_add(struct bridge *bridge, const struct envelope *envelope, uint64_t ticket) {
    buffer_recycle(&bridge->scratch);
    envelope_pack(&bridge->scratch, envelope);
    struct message *outgoing =
        message_new(MESSAGE_HOLDINGS, NO_BYTES, buffer_bytes(&bridge->scratch), NO_BYTES);
    outgoing->ref = ticket;
    outgoing->number = core_random(bridge->core);
    outgoing->time_ms = bridge->core->now_ms;
    bridge->outbox_bytes += outgoing->payload_size;
    kept_add(bridge, KEPT_OUTGOING, 0, outgoing);
    note_unsent(bridge, outgoing);
}

bool outbox_is_full(const struct bridge *bridge, size_t share) {
    return bridge->counts[KEPT_OUTGOING] * share >= bridge->core->options.limits.mailbox ||
           bridge->outbox_bytes * share >= MOST_BYTES;
}

/* Or the other side would refuse the whole batch, again and again. */
static bool is_too_large(const struct bridge *bridge, const struct message *outgoing,
                         struct envelope *envelope) {
    size_t limit =
        bridge->their_most_bytes ? bridge->their_most_bytes : bridge->core->options.limits.message_bytes;
    if (outgoing->payload_size <= limit + SLACK_BYTES) return false;
    *envelope = wire_read_envelope(message_payload(outgoing));
    return envelope->payload.size + envelope->extra.size > limit + SLACK_BYTES;
}

void outbox_pack(struct bridge *bridge, struct buffer *out) {
    size_t start = out->size, room = MIN(bridge->their_most_bytes + FIRST_BATCH_BYTES, (size_t)BATCH_BYTES);
    uint64_t number = bridge->acknowledged.count;
    EACH_ITEM(struct message, outgoing, bridge->instance, LIST_ASIDE) {
        if (out->size > start && out->size - start + outgoing->payload_size + FRAME_BYTES > room) break;
        struct envelope envelope;
        bool is_hollow = is_too_large(bridge, outgoing, &envelope);
        if (is_hollow && number == bridge->numbered && (enum crossing)envelope.kind == CROSS_SEND) {
            standing_complain(bridge, LOG_ERROR,
                              "a message for %.*s is past the other side's limit of %zu bytes",
                              BYTES_ARGS(envelope.to), bridge->their_most_bytes);
            outward_bury(bridge, &envelope, STEMMA_REFUSED);
            drop(bridge, outgoing);
            continue;
        }
        wire_begin_frame(out, outgoing->number, bridge->core->now_ms - outgoing->time_ms, is_hollow);
        if (is_hollow) {
            envelope.payload = envelope.extra = NO_BYTES;
            envelope_pack(out, &envelope);
        } else {
            buffer_add(out, message_payload(outgoing));
        }
        if (++number <= bridge->numbered) continue;
        bridge->numbered = number;
        note_gone(bridge, outgoing);
        ledger_note(bridge->core, bridge->instance);
    }
}

void outbox_unnumber(struct bridge *bridge, uint64_t numbered) {
    if (numbered >= bridge->numbered) return;
    uint64_t number = bridge->acknowledged.count;
    EACH_ITEM(struct message, outgoing, bridge->instance, LIST_ASIDE) {
        if (++number > bridge->numbered) break;
        if (number > numbered) note_unsent(bridge, outgoing);
    }
    bridge->numbered = numbered;
    ledger_note(bridge->core, bridge->instance);
}

int outbox_acknowledge(struct bridge *bridge, struct mark mark, struct error *error) {
    struct mark own = bridge->acknowledged;
    EACH_ITEM(struct message, outgoing, bridge->instance, LIST_ASIDE) {
        if (own.count >= mark.count || own.count == bridge->numbered) break;
        own = (struct mark){own.count + 1, outgoing->number};
    }
    if (own.count != mark.count || own.stamp != mark.stamp)
        return error_set(error, STEMMA_LOST,
                         "the %" PRIu64 " messages that have arrived are not the %" PRIu64
                         " that %.*s has sent",
                         mark.count, own.count, BYTES_ARGS(instance_path(bridge->instance)));
    for (; bridge->acknowledged.count < mark.count; bridge->acknowledged.count++)
        drop(bridge, item_first(bridge->instance, LIST_ASIDE));
    bridge->acknowledged = mark;
    return 0;
}

bool outbox_recall(struct bridge *bridge, uint64_t ticket) {
    struct message *outgoing = g_hash_table_lookup(bridge->unsent, &ticket);
    if (outgoing) drop(bridge, outgoing);
    return outgoing != NULL;
}

void outbox_close(struct bridge *bridge) {
    uint64_t number = bridge->acknowledged.count, buried = 0, left = bridge->counts[KEPT_OUTGOING];
    EACH_ITEM(struct message, outgoing, bridge->instance, LIST_ASIDE) {
        struct envelope envelope = wire_read_envelope(message_payload(outgoing));
        bool may_have_arrived = ++number <= bridge->numbered,
             is_send = (enum crossing)envelope.kind == CROSS_SEND;
        if (is_send)
            outward_bury(bridge, &envelope, may_have_arrived ? STEMMA_UNKNOWN_OUTCOME : STEMMA_ENDED);
        buried += is_send;
        drop(bridge, outgoing);
    }
    if (left)
        standing_complain(bridge, LOG_WARN,
                          "the bridge has ended with %" PRIu64 " messages waiting; the %" PRIu64
                          " that were sends are in /queue:dead",
                          left, buried);
}
