/* From a SEND frame to a message. */
#include "api/arguments.h"
#include "api/stomp/parts.h"
#include "base/json.h"
#include "base/pack.h"
#include "base/quote.h"

#define DEFAULT_NAME "message"
#define LONGEST_TTL_MS (10000 * 365 * 86400000LL)

static bool may_be_json(const struct frame *frame) {
    struct bytes type = FRAME_GET(frame, "content-type");
    if (type.size) return delivery_is_json_type(type);
    /* Most other bodies are told at once, which spares them the making of an error. */
    return strchr("{[\"-0123456789tfn \t\r\n\xef", frame->body.data[0]) != NULL;
}

static void pack_body(struct stomp *stomp, const struct frame *frame, struct broker_request *request) {
    const struct limits *limits = &stomp->node->settings.limits;
    struct buffer *payload = &stomp->payload;
    struct error not_json;
    if (frame->body.size && may_be_json(frame) &&
        json_to_packed(frame->body, limits->message_levels, payload, &not_json) == 0 &&
        payload->size <= limits->message_bytes) {
        request->original = frame->body;
    } else if (frame->body.size) {
        payload->size = 0;
        pack_blob(payload, frame->body);
    }
    request->payload = buffer_bytes(payload);
}

/* A process that reads the header gets a path, which it can send to. */
static int resolve_reply_to(struct session *session, struct bytes *text, struct error *error) {
    struct address destination;
    if (address_read(session, *text, &destination, error) || destination.kind == ADDRESS_CALLER) return 0;
    int rc =
        destination.kind == ADDRESS_TEMPORARY ? subscription_imply(session, *text, &destination, error) : 0;
    *text = destination.path;
    return rc;
}

static int pack_headers(struct session *session, const struct frame *frame, struct error *error) {
    struct buffer *out = &session->stomp->headers;
    const struct header *kept[FRAME_MAX_HEADERS];
    size_t count = 0;
    for (unsigned i = 0; i < frame->header_count; i++)
        if (!delivery_is_reserved(frame->headers[i].name)) kept[count++] = &frame->headers[i];
    out->size = 0;
    if (count) pack_map(out, count);
    for (size_t i = 0; i < count; i++) {
        struct header header = *kept[i];
        if (bytes_equal(header.name, BYTES("reply-to")) && resolve_reply_to(session, &header.value, error))
            return (int)error->code;
        pack_string(out, header.name);
        pack_string(out, header.value);
    }
    return 0;
}

/* RabbitMQ's `expiration` is how long it may wait, and ActiveMQ's `expires` until when, or 0. */
static int read_ttl(struct session *session, const struct frame *frame, int64_t *ttl_ms,
                    struct error *error) {
    struct bytes span = FRAME_GET(frame, "expiration"), text = span.data ? span : FRAME_GET(frame, "expires");
    int64_t given_ms;
    if (!text.data) return 0;
    if (!frame_number(text, &given_ms))
        return error_set(error, STEMMA_BAD_VALUE, "%s: expected milliseconds, got %s",
                         span.data ? "expiration" : "expires", quote_text(text).text);
    if (!span.data && given_ms == 0) return 0;
    if (!span.data) given_ms -= engine_now_ms(session->stomp->node->engine);
    *ttl_ms = CLAMP(given_ms, 1, LONGEST_TTL_MS);
    return 0;
}

static int read_name(const struct frame *frame, struct bytes *name, struct error *error) {
    *name = FRAME_GET(frame, "name");
    if (name->size) return arguments_check_name(*name, error) ? error_prefix(error, "name") : 0;
    *name = BYTES(DEFAULT_NAME);
    return 0;
}

int send_frame(struct session *session, const struct frame *frame, struct error *error) {
    struct stomp *stomp = session->stomp;
    struct broker_request request = {.verb = BROKER_SEND, .consumer = session->number};
    struct stomp_transaction *transaction;
    struct address destination;
    struct bytes text;
    /* The destination is opened twice, since reply-to may make a queue, and uses the same scratch. */
    if (session_require(frame, "destination", &text, error) ||
        address_open(session, text, &destination, error) ||
        transaction_of_frame(session, frame, &transaction, error) || read_name(frame, &request.name, error) ||
        read_ttl(session, frame, &request.ttl_ms, error) || pack_headers(session, frame, error) ||
        (FRAME_GET(frame, "reply-to").data && address_read(session, text, &destination, error)) ||
        (destination.kind == ADDRESS_TEMPORARY && address_make(session, &destination, error)))
        return (int)error->code;
    request.path = destination.path;
    request.headers = buffer_bytes(&stomp->headers);
    pack_body(stomp, frame, &request);
    transaction_join(session, transaction, &request);
    if (destination.kind == ADDRESS_CALLER) {
        request.receipt = destination.receipt;
        held_reply(session, &request, transaction);
    } else {
        struct errand *errand = errand_request(session, &request);
        /* A worker must not lose its connection because whoever asked has left. */
        if (destination.kind == ADDRESS_FOREIGN) errand->harmless = STEMMA_NOT_FOUND;
    }
    buffer_recycle(&stomp->payload);
    return 0;
}
