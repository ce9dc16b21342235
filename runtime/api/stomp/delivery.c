/* From a message to a MESSAGE frame. */
#include "api/answer.h"
#include "api/stomp/parts.h"
#include "base/json.h"

#define CALL_MARK "-call"

/* Which of a message's own headers have gone out. */
struct seen {
    bool name;
    struct bytes type;
};

bool delivery_is_reserved(struct bytes name) {
    static const struct bytes reserved[] = {
#define NAME(literal) {literal, sizeof(literal) - 1}
        NAME("destination"), NAME("receipt"),     NAME("content-length"),
        NAME("transaction"), NAME("message-id"),  NAME("subscription"),
        NAME("ack"),         NAME("redelivered"), NAME("attempt")};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (bytes_equal(name, reserved[i])) return true;
    return false;
}

bool delivery_is_json_type(struct bytes content_type) {
    return memmem(content_type.data, content_type.size, "json", 4) != NULL;
}

static void put_id(struct buffer *out, struct bytes name, const struct broker_delivery *delivery) {
    buffer_add(out, name);
    frame_add_number(out, delivery->receipt.life);
    buffer_add(out, BYTES("-"));
    frame_add_number(out, delivery->receipt.id);
    buffer_add(out, delivery->asks ? BYTES(CALL_MARK "\n") : BYTES("\n"));
}

bool delivery_read_id(struct bytes id, struct broker_receipt *receipt, bool *asks) {
    if (!frame_take_number(&id, &receipt->life) || !frame_take(&id, "-") ||
        !frame_take_number(&id, &receipt->id))
        return false;
    *asks = frame_take(&id, CALL_MARK);
    return id.size == 0;
}

/* A number or a boolean is written as JSON writes it. */
static struct bytes text_of(struct stomp *stomp, const msgpack_object *value) {
    if (value->type == MSGPACK_OBJECT_STR) return tree_text(value);
    stomp->headers.size = stomp->text.size = 0;
    tree_pack(&stomp->headers, value);
    json_from_packed(buffer_bytes(&stomp->headers), JSON_LENIENT, &stomp->text, &(struct error){0});
    return buffer_bytes(&stomp->text);
}

static struct seen put_headers(struct session *session, const struct broker_delivery *delivery) {
    struct stomp *stomp = session->stomp;
    struct seen seen = {0};
    if (delivery->headers.size == 0) return seen;
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(delivery->headers); packed_next_pair(&pairs, &pair);) {
        struct bytes name = tree_text(&pair.key);
        bool reply_to = bytes_equal(name, BYTES("reply-to"));
        if (name.size == 0 || delivery_is_reserved(name) || (reply_to && delivery->asks)) continue;
        struct bytes value = text_of(stomp, &pair.val);
        if (reply_to) {
            stomp->path.size = 0;
            address_of_path(value, &stomp->path);
            value = buffer_bytes(&stomp->path);
        }
        seen.name |= bytes_equal(name, BYTES("name"));
        if (bytes_equal(name, BYTES("content-type"))) seen.type = tree_text(&pair.val);
        frame_put(&session->out, session->version, name, value);
    }
    return seen;
}

static bool is_blob(struct bytes packed) {
    unsigned char head = (unsigned char)packed.data[0];
    return head >= 0xc4 && head <= 0xc6;
}

/* What came over STOMP goes out as it came. Any other value is JSON, but for a string that cannot be that, or
 * whose content-type says otherwise. */
static struct bytes body_of(struct session *session, const struct broker_delivery *delivery,
                            struct bytes type) {
    struct bytes packed = delivery->payload;
    struct buffer *json = &session->stomp->payload;
    if (delivery->original.size) return delivery->original;
    if (packed.size == 0 || bytes_equal(packed, PACKED_NIL)) return NO_BYTES;
    if (is_blob(packed)) {
        size_t head_size = 1 + ((size_t)1 << ((unsigned char)packed.data[0] - 0xc4));
        return (struct bytes){packed.data + head_size, packed.size - head_size};
    }
    struct error unfit;
    bool exact = (!type.size || delivery_is_json_type(type)) &&
                 json_from_packed(packed, JSON_EXACT, json, &unfit) == 0;
    if (!exact) {
        msgpack_object head = packed_peek(packed);
        if (head.type == MSGPACK_OBJECT_STR) return tree_text(&head);
        json_from_packed(packed, JSON_LENIENT, json, &unfit);
    }
    if (!type.size) buffer_add(&session->out, BYTES("content-type:application/json\n"));
    return buffer_bytes(json);
}

void delivery_write(struct subscription *subscription, const struct broker_delivery *delivery) {
    struct session *session = subscription->session;
    struct stomp *stomp = session->stomp;
    struct buffer *out = &session->out;
    buffer_add(out, buffer_bytes(&subscription->head));
    put_id(out, BYTES("message-id:"), delivery);
    if (subscription->mode != ACK_AUTO) put_id(out, BYTES("ack:"), delivery);
    buffer_add(out,
               delivery->receipt.attempt > 1 ? BYTES("redelivered:true\n") : BYTES("redelivered:false\n"));
    frame_put_number(out, BYTES("attempt"), delivery->receipt.attempt);
    if (delivery->asks) {
        stomp->path.size = 0;
        address_of_caller(subscription->path, delivery->receipt, &stomp->path);
        frame_put(out, session->version, BYTES("reply-to"), buffer_bytes(&stomp->path));
    }
    struct seen seen = put_headers(session, delivery);
    if (!seen.name) frame_put(out, session->version, BYTES("name"), delivery->name);
    frame_finish(out, body_of(session, delivery, seen.type));
    buffer_recycle(&stomp->payload);
}
