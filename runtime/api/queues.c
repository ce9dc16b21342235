#include "api/queues.h"

#include <glib.h>

#include "api/answer.h"
#include "api/arguments.h"
#include "api/composite.h"
#include "api/grant.h"
#include "api/key.h"
#include "base/quote.h"
#include "base/record.h"
#include "broker/broker.h"

enum { RECOVER_ROWS = 256 };

/* In base64 for URLs, without padding. */
static void pack_receipt(struct buffer *out, struct bytes path, const struct broker_receipt *receipt) {
    struct buffer record = {0};
    pack_array(&record, 4);
    pack_string(&record, path);
    pack_uint64(&record, receipt->id);
    pack_uint64(&record, receipt->life);
    pack_uint32(&record, receipt->attempt);
    char *text = g_base64_encode((const guchar *)record.data, record.size);
    g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_');
    pack_string(out, (struct bytes){text, strcspn(text, "=")});
    g_free(text);
    buffer_free(&record);
}

int queues_read_receipt(struct bytes text, unsigned max_segments, struct buffer *path,
                        struct broker_receipt *receipt, struct error *error) {
    char *copy = g_strdup_printf("%.*s%.*s", BYTES_ARGS(text), (int)(-text.size % 4), "===");
    gsize size = 0;
    guchar *decoded = g_base64_decode(g_strdelimit(g_strdelimit(copy, "-", '+'), "_", '/'), &size);
    struct bytes rest = {(const char *)decoded, size};
    struct record record;
    bool sound = record_read(&record, &rest) && !rest.size &&
                 !path_parse(record_bytes(&record), max_segments, path, error) &&
                 broker_is_queue(buffer_bytes(path));
    receipt->id = record_number(&record);
    receipt->life = record_number(&record);
    receipt->attempt = (uint32_t)record_number(&record);
    g_free(decoded);
    g_free(copy);
    return sound ? 0
                 : error_set(error, STEMMA_NOT_FOUND, "%s is none that `take` has given",
                             quote_text(text).text);
}

/* Or a narrow token could write to any queue. */
static int check_dead_letter(const struct arguments *arguments, struct error *error) {
    const struct grant *grant = arguments->caller->grant;
    return broker_check_dead_letter(arguments->payload.text, grant ? grant->prefix : NO_BYTES, error);
}

static int check_id(const struct argument *id, const char *name, struct error *error) {
    if (!id->given || (id->text.size && id->text.size <= LIMITS_NAME_BYTES)) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%s must have 1 to %d bytes", name, LIMITS_NAME_BYTES);
}

int queues_check(const struct operation *operation, struct arguments *arguments, struct error *error) {
    enum broker_verb verb = operation->verb;
    struct bytes path = arguments->path.text;
    bool is_broker = path.size && (broker_is_queue(path) || broker_is_topic(path));
    bool sets_up = operation->ask == ASK_BROKER ? verb == BROKER_CONFIGURE
                                                : operation->ask == ASK_START && !operation->run;
    if (is_broker && sets_up) return check_dead_letter(arguments, error);
    if (operation->ask != ASK_BROKER) return 0;
    if (verb == BROKER_ABORT && arguments->name.given && !arguments->xid.given) { /* `forget XID` */
        arguments->xid.given = true;
        arguments->xid.text = arguments->name.text;
    }
    bool needs_broker = verb > BROKER_CALL ? path.size : arguments->headers.given || arguments->ttl.given;
    if (needs_broker && !is_broker)
        return error_set(error, STEMMA_BAD_VALUE, "%.*s is no queue or topic", BYTES_ARGS(path));
    if (check_id(&arguments->tx, "a transaction's id", error) || check_id(&arguments->xid, "an xid", error) ||
        (arguments->headers.given && broker_check_headers(&arguments->headers.text, error)))
        return (int)error->code;
    if (verb == BROKER_PREPARE && !arguments->xid.given)
        return error_set(error, STEMMA_BAD_VALUE, "xid is missing");
    if ((verb == BROKER_COMMIT || verb == BROKER_ABORT) && arguments->tx.given == arguments->xid.given)
        return error_set(error, STEMMA_BAD_VALUE, "it takes either a transaction's id or an xid");
    return 0;
}

/* For an answer that is not the broker's as it stands. */
struct relay {
    answer_handler handler;
    void *context;
    enum broker_verb verb;
    struct buffer subject; /* The queue's path, or the new transaction's id. */
};

static void pack_delivery(struct buffer *out, const struct relay *relay,
                          const struct broker_delivery *delivery) {
    bool takes = relay->verb == BROKER_TAKE, expires = delivery->expire_ms != NEVER_MS;
    pack_map(out, 6 + takes + expires);
    if (takes) pack_text(out, "receipt");
    if (takes) pack_receipt(out, buffer_bytes(&relay->subject), &delivery->receipt);
    answer_put_integer(out, "id", (int64_t)delivery->receipt.id);
    answer_put_text(out, "name", delivery->name);
    pack_text(out, "payload");
    pack_packed(out, delivery->payload);
    pack_text(out, "headers");
    if (delivery->headers.size == 0) pack_map(out, 0);
    buffer_add(out, delivery->headers);
    answer_put_integer(out, "attempt", delivery->receipt.attempt);
    pack_text(out, "sent");
    pack_double(out, (double)delivery->sent_ms / 1000);
    if (expires) pack_text(out, "expires");
    if (expires) pack_double(out, (double)delivery->expire_ms / 1000);
}

static void relay_answer(void *context, bool ok, struct bytes value) {
    struct relay *relay = context;
    struct buffer out = {0};
    if (!ok && relay->verb == BROKER_PEEK && answer_has_code(value, STEMMA_NOT_FOUND)) {
        ok = true; /* A queue that nothing has made yet is an empty one. */
        value = NO_BYTES;
    }
    if (ok && relay->verb == BROKER_BEGIN) {
        pack_string(&out, buffer_bytes(&relay->subject));
    } else if (ok) {
        size_t mark = pack_open(&out), count = 0;
        for (struct broker_delivery delivery; broker_read_delivery(&value, &delivery); count++)
            pack_delivery(&out, relay, &delivery);
        pack_close_array(&out, mark, count);
    }
    relay->handler(relay->context, ok, ok ? buffer_bytes(&out) : value);
    buffer_free(&out);
    buffer_free(&relay->subject);
    free(relay);
}

static struct broker_request request_of(const struct operation *operation,
                                        const struct arguments *arguments) {
    const struct grant *grant = arguments->caller->grant;
    return (struct broker_request){.verb = operation->verb,
                                   .path = arguments->path.text,
                                   .name = arguments->name.text,
                                   .payload = arguments->payload.text,
                                   .headers = arguments->headers.text,
                                   .selector = arguments->selector.text,
                                   .tx = arguments->tx.text,
                                   .xid = arguments->xid.text,
                                   .prefix = grant ? grant->prefix : NO_BYTES,
                                   .receipt = arguments->receipt,
                                   .count = (uint32_t)arguments->limit.number,
                                   .ttl_ms = arguments->ttl.number,
                                   .wait_ms = arguments->wait.number,
                                   .lease_ms = arguments->lease.number};
}

uint64_t queues_begin(struct node *node, const struct operation *operation, struct arguments *arguments,
                      answer_handler handler, void *context) {
    struct broker_request request = request_of(operation, arguments);
    if (node->store->commons && request.path.size &&
        (broker_is_queue(request.path) || broker_is_topic(request.path)))
        request.node = engine_run(node->engine);
    if (request.verb == BROKER_TAKE || request.verb == BROKER_PEEK || request.verb == BROKER_BEGIN) {
        struct relay *relay = memory_alloc(sizeof *relay);
        *relay = (struct relay){.handler = handler, .context = context, .verb = request.verb};
        if (request.verb == BROKER_BEGIN) arguments_add_fresh_id(&relay->subject, arguments, node);
        if (request.verb == BROKER_BEGIN) request.tx = buffer_bytes(&relay->subject);
        if (request.verb != BROKER_BEGIN) buffer_add(&relay->subject, request.path);
        handler = relay_answer;
        context = relay;
    }
    struct buffer room = {0};
    struct ask ask = {.kind = request.verb == BROKER_SEND ? ASK_SEND : ASK_CALL,
                      .path = request.path,
                      .name = request.name,
                      .payload = request.payload};
    /* Most are for ordinary instances, which would only have to store the rest. */
    if (request.verb > BROKER_CALL || request.tx.size || request.headers.size || request.ttl_ms ||
        request.node)
        broker_make_ask(&request, &room, &ask);
    ask.timeout_ms = arguments->timeout.number;
    if (arguments->has_key) key_attach(&ask, arguments, operation);
    uint64_t ticket = engine_ask(node->engine, &ask, handler, context);
    buffer_free(&room);
    return ticket;
}

struct recovery {
    struct buffer *out, last;
    size_t found, seen;
};

static void add_xid(void *context, const struct row *row) {
    struct recovery *recovery = context;
    struct bytes start = BYTES(BROKER_PREPARED_PATH);
    if (row->path.size <= start.size || memcmp(row->path.data, start.data, start.size) != 0) return;
    recovery->seen++;
    recovery->found++;
    recovery->last.size = 0;
    path_unescape(path_id(row->path), &recovery->last);
    pack_string(recovery->out, buffer_bytes(&recovery->last));
    recovery->last.size = 0;
    buffer_add(&recovery->last, row->path);
}

int queues_recover(struct node *node, const struct arguments *arguments, struct buffer *out,
                   struct error *error) {
    (void)arguments;
    struct recovery recovery = {.out = out};
    size_t mark = pack_open(out);
    int rc;
    buffer_add(&recovery.last, BYTES(BROKER_PREPARED_PATH));
    do {
        struct buffer after = recovery.last;
        recovery.last = (struct buffer){0};
        recovery.seen = 0;
        struct row_filter filter = {
            .top = NO_BYTES, .max_depth = 1, .after = buffer_bytes(&after), .limit = RECOVER_ROWS};
        rc = engine_list(node->engine, &filter, add_xid, &recovery, error);
        buffer_free(&after);
    } while (!rc && recovery.seen == RECOVER_ROWS);
    pack_close_array(out, mark, recovery.found);
    buffer_free(&recovery.last);
    return rc;
}
