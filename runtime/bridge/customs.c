/* A message from the other side is made anew from the parts that its kind may have, and needs the rights
 * that a client would. */
#include "base/pack.h"
#include "base/quote.h"
#include "bridge/parts.h"
#include "broker/broker.h"
#include "broker/request.h"

enum { MOST_TAKEN = 1000000 };
static const int64_t LONGEST_MS = INT64_MAX / 4;

int customs_broker_role(struct bytes extra, enum bridge_role *role, struct error *error) {
    struct broker_request request;
    broker_read_request(extra, &request);
    enum broker_verb verb = request.verb;
    if (verb < BROKER_TAKE || verb > BROKER_CONFIGURE || request.tx.size || request.consumer)
        return error_set(error, STEMMA_REFUSED, "a transaction cannot take or acknowledge across a bridge");
    *role = verb == BROKER_PEEK ? BRIDGE_READ : verb < BROKER_PEEK ? BRIDGE_MESSAGE : BRIDGE_ADMIN;
    return 0;
}

int customs_options(const struct frame *frame, struct buffer *out, struct error *error) {
    struct broker_request given;
    if (frame->envelope.extra.size == 0) return 0;
    broker_read_request(frame->envelope.extra, &given);
    if (given.headers.size && broker_check_headers(&given.headers, error)) return (int)error->code;
    /* One that has expired on the way still goes in, and so to the dead letters. */
    int64_t ttl_ms = given.ttl_ms > 0 ? CLAMP(given.ttl_ms - frame->age_ms, 1, LONGEST_MS) : 0;
    bool is_broker = frame->crossing == CROSS_BROKER;
    broker_pack_request(out, &(struct broker_request){.verb = is_broker ? given.verb : BROKER_SEND,
                                                      .headers = given.headers,
                                                      .selector = given.selector,
                                                      .receipt = given.receipt,
                                                      .count = MIN(given.count, (uint32_t)MOST_TAKEN),
                                                      .ttl_ms = ttl_ms,
                                                      .wait_ms = CLAMP(given.wait_ms, 0, LONGEST_MS),
                                                      .lease_ms = CLAMP(given.lease_ms, 0, LONGEST_MS)});
    return 0;
}

static void take_restarts(struct bytes extra, struct buffer *out) {
    struct record record;
    if (!record_read(&record, &extra)) return;
    pack_array(out, 2);
    pack_uint32(out, (uint32_t)record_number(&record));
    int64_t backoff_ms = (int64_t)record_number(&record);
    pack_int64(out, CLAMP(backoff_ms, 0, LONGEST_MS));
}

static int check_name(struct bytes name, struct error *error) {
    if (name.size == 0 || name.size > LIMITS_NAME_BYTES)
        return error_set(error, STEMMA_BAD_VALUE, "a message's name has 1 to %d bytes", LIMITS_NAME_BYTES);
    if (name.data[0] != '_') return 0;
    return error_set(error, STEMMA_REFUSED, "%s begins with _, so it does not cross a bridge",
                     quote_text(name).text);
}

/* Or a narrow token could write to any queue. */
static int check_dead_letter(struct bytes properties, struct bytes prefix, struct error *error) {
    int rc = packed_check(properties, LIMITS_MAX_LEVELS, error);
    return rc ? rc : broker_check_dead_letter(properties, prefix, error);
}

static int check_rights(const struct frame *frame, struct bytes path, struct bridge_rights rights,
                        struct error *error) {
    static const char *const names[] = {"read", "message", "admin"};
    enum bridge_role role = wire_rules[frame->crossing].role;
    if (frame->crossing == CROSS_BROKER && customs_broker_role(frame->envelope.extra, &role, error))
        return (int)error->code;
    if (role > rights.role)
        return error_set(error, STEMMA_REFUSED, "it needs the role %s, and the bridge has the role %s",
                         names[role], names[rights.role]);
    if (!path_within(path, rights.prefix))
        return error_set(error, STEMMA_REFUSED, "the bridge reaches only %.*s and what is below it",
                         BYTES_ARGS(rights.prefix));
    bool sets_up =
        frame->crossing == CROSS_SPAWN || (frame->crossing == CROSS_BROKER && role == BRIDGE_ADMIN);
    bool is_broker = broker_is_queue(path) || broker_is_topic(path);
    return sets_up && is_broker ? check_dead_letter(frame->envelope.payload, rights.prefix, error) : 0;
}

static int check_receiver(struct core *core, enum crossing crossing, struct bytes path, struct error *error) {
    const struct built_in *built_in = built_in_at(core, path);
    bool is_broker = built_in && built_in->on_demand;
    if (built_in && !is_broker && !built_in->carry)
        return error_set(error, STEMMA_REFUSED, "transactions do not cross a bridge");
    if ((crossing == CROSS_BROKER || crossing == CROSS_SUBSCRIBE) && !is_broker)
        return error_set(error, STEMMA_BAD_VALUE, "%.*s is no queue or topic", BYTES_ARGS(path));
    struct bytes beyond = built_in_is_mounted(core, path) ? path_beyond_bridges(path) : path;
    if (crossing != CROSS_SPAWN || !path_parent(beyond).size || built_in_adopts(core, beyond)) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%.*s is no root; only its parent can spawn it",
                     BYTES_ARGS(path));
}

static int take_receiver(struct bridge *bridge, const struct frame *frame, struct bridge_rights rights,
                         struct buffer *path, struct error *error) {
    enum crossing crossing = frame->crossing;
    if (frame->envelope.to.size == 0 && (crossing == CROSS_HOLD || crossing == CROSS_RELEASE)) {
        buffer_add(path, instance_path(bridge->instance)); /* It is for this side's clients. */
        return 0;
    }
    /* What answers us may be for a path that has come over one more bridge than the limit allows for. */
    unsigned segments = bridge->core->options.limits.path_segments + (crossing >= CROSS_REPLY);
    if (path_parse(frame->envelope.to, segments, path, error) ||
        check_receiver(bridge->core, crossing, buffer_bytes(path), error))
        return (int)error->code;
    return crossing < CROSS_REPLY ? check_rights(frame, buffer_bytes(path), rights, error) : 0;
}

/* A peer has to hear of the end, even if not of the result. */
static void take_outcome(struct bridge *bridge, const struct frame *frame, struct buffer *out) {
    struct error error;
    if (!customs_check_size(bridge, frame, &error) &&
        !customs_value(bridge, frame->envelope.payload, SHAPE_OUTCOME, out, &error))
        return;
    error_prefix(&error, "the outcome");
    pack_map(out, 2);
    pack_text(out, "status");
    pack_text(out, status_name(STATUS_LOST));
    pack_text(out, "error");
    error_pack(out, &error, 0);
}

struct contents {
    struct buffer payload, extra;
    uint64_t number;
};

static int take_contents(struct bridge *bridge, const struct frame *frame, struct contents *contents,
                         struct error *error) {
    const struct envelope *given = &frame->envelope;
    struct bytes payload = given->payload;
    if (frame->crossing == CROSS_ENDED) {
        take_outcome(bridge, frame, &contents->payload);
        return 0;
    }
    if (customs_check_size(bridge, frame, error)) return (int)error->code;
    switch (frame->crossing) {
    case CROSS_CALL:
    case CROSS_SEND:
    case CROSS_SUBSCRIBE:
    case CROSS_BROKER:
        if (customs_options(frame, &contents->extra, error)) return (int)error->code;
        contents->number = frame->crossing == CROSS_BROKER && given->number;
        break;
    case CROSS_SPAWN:
        take_restarts(given->extra, &contents->extra);
        contents->number = given->number;
        break;
    case CROSS_DELIVER:
        if (given->number > payload.size) return error_set(error, STEMMA_BAD_VALUE, "its label is cut short");
        if (customs_label(bridge, given, &contents->payload, error)) return (int)error->code;
        contents->number = contents->payload.size;
        payload = (struct bytes){payload.data + given->number, payload.size - given->number};
        break;
    case CROSS_QUERY: break;
    case CROSS_REDELIVER: contents->number = given->number; return 0;
    case CROSS_WITHDRAW: contents->number = given->number ? STEMMA_TIMEOUT : STEMMA_OK; return 0;
    default: return 0;
    }
    return customs_value(bridge, payload, SHAPE_VALUE, &contents->payload, error);
}

static struct message *assemble(struct bridge *bridge, const struct frame *frame, struct bytes path,
                                const struct contents *contents) {
    const struct envelope *given = &frame->envelope;
    enum crossing crossing = frame->crossing;
    const struct rule *rule = &wire_rules[crossing];
    struct message *message = message_new(rule->kind, rule->is_named ? given->name : NO_BYTES,
                                          buffer_bytes(&contents->payload), buffer_bytes(&contents->extra));
    message->item.flags = (given->flags & rule->flags) | (crossing == CROSS_DELIVER ? MESSAGE_DELIVERY : 0);
    message->to = place_get(&bridge->core->places, path);
    message->to_incarnation = given->to_incarnation;
    message->ref = crossing == CROSS_WITHDRAW ? given->ref : wire_tag(given->ref, crossing);
    message->number = contents->number;
    /* Only durations cross, so the two clocks need not agree. */
    if (given->time_ms && (crossing == CROSS_CALL || crossing == CROSS_DELIVER))
        message->time_ms = MAX(bridge->core->now_ms + given->time_ms - frame->age_ms, 1);
    return message;
}

int customs_admit(struct bridge *bridge, const struct frame *frame, struct bridge_rights rights,
                  struct message **message, struct error *error) {
    if (frame->crossing == CROSS_COUNT)
        return error_set(error, STEMMA_REFUSED, "this release knows no such kind of message");
    const struct rule *rule = &wire_rules[frame->crossing];
    if (rule->needs_sender && !frame->envelope.from.size)
        return error_set(error, STEMMA_BAD_VALUE, "only an instance can send this");
    if (rule->is_named && check_name(frame->envelope.name, error)) return (int)error->code;
    struct buffer path = {0};
    struct contents contents = {0};
    int rc = take_receiver(bridge, frame, rights, &path, error);
    if (!rc) rc = take_contents(bridge, frame, &contents, error);
    if (!rc) *message = assemble(bridge, frame, buffer_bytes(&path), &contents);
    buffer_free(&path);
    buffer_free(&contents.payload);
    buffer_free(&contents.extra);
    return rc;
}
