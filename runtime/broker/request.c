#include "broker/request.h"

#include "base/pack.h"
#include "base/path.h"
#include "base/record.h"

void broker_pack_request(struct buffer *out, const struct broker_request *request) {
    built_in_pack_options(
        out, &(struct post_options){request->headers, request->selector, request->ttl_ms, request->count},
        14);
    pack_uint32(out, request->verb);
    pack_uint64(out, request->consumer);
    pack_uint64(out, request->receipt.id);
    pack_uint64(out, request->receipt.life);
    pack_uint32(out, request->receipt.attempt);
    pack_int64(out, request->wait_ms);
    pack_int64(out, request->lease_ms);
    pack_string(out, request->tx);
    pack_string(out, request->xid);
    pack_string(out, request->tx.size ? request->path : NO_BYTES);
    pack_string(out, request->prefix);
    pack_blob(out, request->original);
    pack_string(out, request->publisher);
    pack_uint64(out, request->node);
}

void broker_read_request(struct bytes packed, struct broker_request *request) {
    struct record record;
    record_read(&record, &packed);
    request->name = request->payload = NO_BYTES;
    request->headers = record_bytes(&record);
    request->ttl_ms = (int64_t)record_number(&record);
    request->selector = record_bytes(&record);
    request->count = (uint32_t)record_number(&record);
    request->verb = (enum broker_verb)record_number(&record);
    request->consumer = record_number(&record);
    request->receipt.id = record_number(&record);
    request->receipt.life = record_number(&record);
    request->receipt.attempt = (uint32_t)record_number(&record);
    request->wait_ms = (int64_t)record_number(&record);
    request->lease_ms = (int64_t)record_number(&record);
    request->tx = record_bytes(&record);
    request->xid = record_bytes(&record);
    request->path = record_bytes(&record);
    request->prefix = record_bytes(&record);
    request->original = record_bytes(&record);
    request->publisher = record_bytes(&record);
    request->node = record_number(&record);
}

static enum ask_kind kind_of(const struct broker_request *request) {
    if (request->verb == BROKER_BEGIN) return ASK_START;
    if (request->tx.size || request->verb > BROKER_CALL) return ASK_BROKER;
    return request->verb == BROKER_SEND ? ASK_SEND : ASK_CALL;
}

bool broker_creates(const struct broker_request *request) {
    enum broker_verb verb = request->verb;
    return verb == BROKER_SUBSCRIBE || verb == BROKER_CONFIGURE || verb == BROKER_PURGE ||
           (verb == BROKER_TAKE && !request->consumer);
}

void broker_make_ask(const struct broker_request *request, struct buffer *room, struct ask *ask) {
    bool by_xid = request->xid.size && !request->tx.size, begins = request->verb == BROKER_BEGIN;
    room->size = 0;
    if (request->tx.size || by_xid) {
        buffer_add(room, by_xid ? BYTES(BROKER_PREPARED_PATH) : BYTES(BROKER_TRANSACTION_PATH));
        path_escape(by_xid ? request->xid : request->tx, room);
    }
    size_t path_size = room->size;
    broker_pack_request(room, request);
    struct bytes packed = {room->data + path_size, room->size - path_size};
    *ask = (struct ask){.kind = kind_of(request),
                        .path = path_size ? (struct bytes){room->data, path_size} : request->path,
                        .number = !path_size && broker_creates(request),
                        .name = request->name,
                        .payload = begins ? packed : request->payload,
                        .extra = begins ? NO_BYTES : packed};
}

void broker_pack_delivery(struct buffer *out, const struct broker_delivery *delivery) {
    pack_array(out, 3);
    pack_uint64(out, delivery->receipt.id);
    pack_uint64(out, delivery->receipt.life);
    pack_uint32(out, delivery->receipt.attempt);
    pack_array(out, 7);
    pack_string(out, delivery->name);
    pack_blob(out, delivery->payload);
    pack_blob(out, delivery->headers);
    pack_int64(out, delivery->sent_ms);
    pack_int64(out, delivery->expire_ms);
    pack_flag(out, delivery->asks);
    pack_blob(out, delivery->original);
}

bool broker_read_delivery(struct bytes *answer, struct broker_delivery *delivery) {
    struct record record;
    if (!record_read(&record, answer)) return false;
    delivery->receipt.id = record_number(&record);
    delivery->receipt.life = record_number(&record);
    delivery->receipt.attempt = (uint32_t)record_number(&record);
    /* What an idempotency key has kept since release 0.1.0 is one record. */
    if (record.next == record.count && !record_read(&record, answer)) return false;
    delivery->name = record_bytes(&record);
    delivery->payload = record_bytes(&record);
    delivery->headers = record_bytes(&record);
    delivery->sent_ms = (int64_t)record_number(&record);
    delivery->expire_ms = (int64_t)record_number(&record);
    delivery->asks = record_number(&record);
    delivery->original = record_bytes(&record);
    return true;
}
