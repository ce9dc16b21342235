#include "core/message.h"

#include "base/hash.h"
#include "base/pack.h"
#include "store/store.h"

enum { ENVELOPE_FIELDS = 14 };

void envelope_begin(struct buffer *out, unsigned before) { pack_array(out, before + ENVELOPE_FIELDS); }

void envelope_finish(struct buffer *out, const struct envelope *envelope) {
    PACK_NUMBERS(out, envelope->kind, envelope->flags, envelope->scope, envelope->asked);
    pack_string(out, envelope->to);
    PACK_NUMBERS(out, envelope->to_incarnation);
    pack_string(out, envelope->from);
    PACK_NUMBERS(out, envelope->from_incarnation, envelope->ref, envelope->number,
                 (uint64_t)envelope->time_ms);
    pack_string(out, envelope->name);
    pack_blob(out, envelope->payload);
    pack_blob(out, envelope->extra);
}

void envelope_pack(struct buffer *out, const struct envelope *envelope) {
    envelope_begin(out, 0);
    envelope_finish(out, envelope);
}

void envelope_read(struct envelope *envelope, struct record *record) {
    envelope->kind = (enum message_kind)record_number(record);
    envelope->flags = (uint32_t)record_number(record);
    envelope->scope = (uint32_t)record_number(record);
    envelope->asked = (uint32_t)record_number(record);
    envelope->to = record_bytes(record);
    envelope->to_incarnation = record_number(record);
    envelope->from = record_bytes(record);
    envelope->from_incarnation = record_number(record);
    envelope->ref = record_number(record);
    envelope->number = record_number(record);
    envelope->time_ms = (int64_t)record_number(record);
    envelope->name = record_bytes(record);
    envelope->payload = record_bytes(record);
    envelope->extra = record_bytes(record);
}

uint32_t envelope_partition(struct bytes path, size_t scope) {
    return hash_bytes((struct bytes){path.data, scope}) % STORE_PARTITIONS;
}

static struct message *copy_with(const struct message *message, struct bytes name, struct bytes payload,
                                 struct bytes extra) {
    struct message *copy = message_new(message->item.kind, name, payload, extra);
    copy->item.flags = message->item.flags;
    copy->to = place_hold(message->to);
    copy->from = place_hold(message->from);
    copy->to_incarnation = message->to_incarnation;
    copy->from_incarnation = message->from_incarnation;
    copy->ref = message->ref;
    copy->number = message->number;
    copy->time_ms = message->time_ms;
    copy->scope = message->scope;
    return copy;
}

struct message *message_copy(const struct message *message, struct bytes extra) {
    return copy_with(message, message_name(message), message_payload(message), extra);
}

struct message *message_stub(const struct message *message) {
    return copy_with(message, NO_BYTES, NO_BYTES, NO_BYTES);
}

struct envelope message_envelope(const struct message *message) {
    return (struct envelope){.kind = message->item.kind,
                             .flags = message->item.flags,
                             .scope = message->scope,
                             .asked = message->item.extent,
                             .to = place_path(message->to),
                             .from = place_path(message->from),
                             .name = message_name(message),
                             .payload = message_payload(message),
                             .extra = message_extra(message),
                             .to_incarnation = message->to_incarnation,
                             .from_incarnation = message->from_incarnation,
                             .ref = message->ref,
                             .number = message->number,
                             .time_ms = message->time_ms};
}

struct message *message_open(struct places *places, const struct envelope *envelope) {
    struct message *message = message_new(envelope->kind, envelope->name, envelope->payload, envelope->extra);
    message->item.flags = envelope->flags;
    message->item.extent = (uint8_t)envelope->asked;
    message->scope = (uint16_t)envelope->scope;
    if (envelope->to.size) message->to = place_get(places, envelope->to);
    if (envelope->from.size) message->from = place_get(places, envelope->from);
    message->to_incarnation = envelope->to_incarnation;
    message->from_incarnation = envelope->from_incarnation;
    message->ref = envelope->ref;
    message->number = envelope->number;
    message->time_ms = envelope->time_ms;
    return message;
}
