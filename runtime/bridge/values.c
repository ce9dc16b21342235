/* Values and paths from the other side, checked and put in this side's terms. */
#include "base/mention.h"
#include "base/pack.h"
#include "bridge/parts.h"
#include "broker/broker.h"
#include "broker/request.h"

enum { OWN_LEVELS = 16 }; /* Of ours, around a user's value. */

/* What they have below their path for us is ours. */
static void translate(const void *context, struct bytes path, struct buffer *out) {
    const struct bridge *bridge = context;
    size_t alias = bridge->alias.size;
    bool is_ours = alias && path.size > alias && path_within(path, buffer_bytes(&bridge->alias));
    if (!is_ours) buffer_add(out, instance_path(bridge->instance));
    buffer_add(out, is_ours ? (struct bytes){path.data + alias, path.size - alias} : path);
}

int customs_place(struct bridge *bridge, struct bytes path, struct place **place, struct error *error) {
    struct core *core = bridge->core;
    core->address.size = 0;
    buffer_add(&core->address, instance_path(bridge->instance));
    if (path.size && path_parse(path, core->options.limits.path_segments, &core->address, error))
        return error_prefix(error, "the sender");
    if (core->address.size > LIMITS_PATH_BYTES)
        return error_set(error, STEMMA_LIMIT, "the sender's path is too long");
    *place = place_get(&core->places, buffer_bytes(&core->address));
    return 0;
}

static int refuse_size(const struct bridge *bridge, struct error *error) {
    return error_set(error, STEMMA_LIMIT, "it has more than the %zu bytes that a message may have",
                     bridge->core->options.limits.message_bytes);
}

int customs_check_size(const struct bridge *bridge, const struct frame *frame, struct error *error) {
    size_t size = frame->envelope.payload.size + frame->envelope.extra.size;
    bool fits = !frame->is_hollow && size <= bridge->core->options.limits.message_bytes + SLACK_BYTES;
    return fits ? 0 : refuse_size(bridge, error);
}

static int take_deliveries(struct bridge *bridge, struct bytes packed, struct buffer *out,
                           struct error *error) {
    struct buffer payload = {0};
    int rc = 0;
    for (struct broker_delivery delivery; !rc && broker_read_delivery(&packed, &delivery); payload.size = 0) {
        rc = customs_value(bridge, delivery.payload, SHAPE_VALUE, &payload, error);
        if (!rc && delivery.headers.size) rc = broker_check_headers(&delivery.headers, error);
        delivery.payload = buffer_bytes(&payload);
        delivery.original = NO_BYTES;
        broker_pack_delivery(out, &delivery);
    }
    buffer_free(&payload);
    return rc;
}

int customs_value(struct bridge *bridge, struct bytes packed, enum shape shape, struct buffer *out,
                  struct error *error) {
    static const struct {
        enum mention_part part;
        const char *field; /* That it must have. */
    } shapes[] = {[SHAPE_VALUE] = {MENTION_NONE, NULL},
                  [SHAPE_ERROR] = {MENTION_ERROR, "code"},
                  [SHAPE_OUTCOME] = {MENTION_ANSWER, "status"},
                  [SHAPE_DESCRIPTION] = {MENTION_ANSWER, NULL}};
    const struct limits *limits = &bridge->core->options.limits;
    if (shape == SHAPE_DELIVERIES) return take_deliveries(bridge, packed, out, error);
    if (shape == SHAPE_VALUE && packed.size == 0) return 0;
    if (shape == SHAPE_VALUE && packed.size > limits->message_bytes) return refuse_size(bridge, error);
    int rc = packed_check(packed, limits->message_levels + (shape == SHAPE_VALUE ? 0 : OWN_LEVELS), error);
    if (rc) return rc;
    const char *field = shapes[shape].field;
    if (field && !packed_has(packed, field)) return error_set(error, STEMMA_BAD_VALUE, "it has no %s", field);
    mention_pack(out, &packed, shapes[shape].part, translate, bridge);
    return 0;
}

int customs_label(struct bridge *bridge, const struct envelope *delivery, struct buffer *out,
                  struct error *error) {
    struct label label = built_in_read_label((struct bytes){delivery->payload.data, delivery->number});
    if (label.headers.size && broker_check_headers(&label.headers, error)) return (int)error->code;
    struct buffer sender = {0}, source = {0};
    if (label.sender.size) translate(bridge, label.sender, &sender);
    translate(bridge, delivery->from, &source);
    label.sender = buffer_bytes(&sender);
    label.source = buffer_bytes(&source);
    built_in_pack_label(out, &label);
    buffer_free(&sender);
    buffer_free(&source);
    return 0;
}
