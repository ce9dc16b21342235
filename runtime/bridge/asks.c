/* Each request is kept without its payload, with its crossing as its `number`, under a ticket that the reply
 * has to name. So the other side can answer nothing else, and this side can answer in its stead. */
#include "base/pack.h"
#include "bridge/parts.h"
#include "broker/request.h"

/* Only the other side knows whether a request that timed out had begun. It has this long to say so. */
enum { GRACE_MS = 250 };

/* Stored, on a request. */
#define ASK_WITHDRAWN MESSAGE_CUT_SHORT /* Its time is then when the grace is over. */
#define ASK_TOLD MESSAGE_INTERIM        /* It has had its `timeout`, and only an undo still cares. */
#define ASK_IMPATIENT MESSAGE_PARDONED
#define ASK_TAKES MESSAGE_PUBLISHED /* Its answer is a queue's deliveries. */

static uint64_t ticket_of(const struct message *message) {
    return item_name(LIST_KEPT, message->from_incarnation ^ message->to->hash, message->ref);
}

static struct message *find(const struct bridge *bridge, uint64_t ticket) {
    struct message *ask = item_find(bridge->instance, LIST_KEPT, ticket);
    return ask && kept_is(ask, KEPT_ASK) ? ask : NULL;
}

static void note_overdue(struct bridge *bridge, const struct message *ask) {
    g_queue_push_tail(&bridge->overdue, g_memdup2(&ask->item.id, sizeof ask->item.id));
}

void asks_restore(struct bridge *bridge) {
    EACH_ITEM(struct message, ask, bridge->instance, LIST_KEPT)
    if (kept_is(ask, KEPT_ASK) && message_has(ask, ASK_WITHDRAWN) && !message_has(ask, ASK_TOLD))
        note_overdue(bridge, ask);
}

static bool takes(const struct message *request, enum crossing crossing) {
    if (crossing != CROSS_BROKER) return false;
    struct broker_request broker;
    broker_read_request(message_extra(request), &broker);
    return broker.verb == BROKER_TAKE || broker.verb == BROKER_PEEK;
}

bool asks_is_impatient(const struct message *request, enum crossing crossing) {
    return !message_sender(request) &&
           (crossing == CROSS_QUERY || crossing == CROSS_SUMMARY ||
            wire_rules[crossing].tag == TAG_DESCRIPTION || takes(request, crossing));
}

uint64_t asks_add(struct bridge *bridge, const struct message *request, enum crossing crossing) {
    uint64_t ticket = ticket_of(request);
    struct message *old = find(bridge, ticket), *ask = message_stub(request);
    if (old) kept_drop(bridge, old); /* A queue has given the same letter out again. */
    ask->item.flags &= MESSAGE_ASKS | MESSAGE_WATCHES | MESSAGE_FOR_CLIENT;
    ask->item.flags |= (asks_is_impatient(request, crossing) ? ASK_IMPATIENT : 0) |
                       (takes(request, crossing) ? ASK_TAKES : 0);
    ask->number = crossing;
    kept_add(bridge, KEPT_ASK, ticket, ask);
    return ticket;
}

/* As from the instance that it was for, which is how a handshake learns its peer. */
static void answer(struct bridge *bridge, const struct message *request, uint32_t flags, struct bytes value,
                   uint64_t incarnation) {
    if (!request->from) {
        post_reply(bridge->core, bridge->instance, request, flags, value);
        return;
    }
    struct message *reply = message_new(MESSAGE_REPLY, NO_BYTES, value, NO_BYTES);
    reply->item.flags = flags | MESSAGE_FROM_DURABLE;
    reply->ref = request->ref;
    reply->from = place_hold(request->to);
    reply->from_incarnation = incarnation;
    post_to(bridge->core, NULL, request->from, request->from_incarnation, reply);
}

/* Where `why` cannot see further, it is shown the bridge. */
static void describe_bridge(struct bridge *bridge, const struct message *request) {
    struct message *copy = message_stub(request);
    copy->item.kind = MESSAGE_WAITS;
    describe(bridge->core, bridge->instance, copy);
}

static void fail(struct bridge *bridge, const struct message *request, const struct error *error,
                 uint32_t flags) {
    struct buffer packed = {0};
    bool timed_out = error->code == STEMMA_TIMEOUT;
    error_pack(&packed, error, timed_out);
    if (timed_out) pack_text(&packed, "begun");
    if (timed_out) pack_flag(&packed, flags & MESSAGE_INTERIM);
    answer(bridge, request, flags, buffer_bytes(&packed), 0);
    buffer_free(&packed);
}

void asks_turn_down(struct bridge *bridge, const struct message *request, enum crossing crossing,
                    const struct error *error, bool has_left) {
    uint32_t flags = (has_left ? 0 : MESSAGE_TRY_AGAIN) | (crossing == CROSS_DELIVER ? MESSAGE_DELIVERY : 0);
    if (crossing == CROSS_WAITS) describe_bridge(bridge, request);
    if (crossing != CROSS_WAITS) fail(bridge, request, error, flags);
}

static void time_out(struct bridge *bridge, struct message *ask, bool begun) {
    struct error error, down;
    bool watches = message_has(ask, MESSAGE_WATCHES);
    if (bridge->trouble.code) standing_explain(bridge, &down);
    error_set(&error, STEMMA_TIMEOUT, "%.*s did not %s in time%s%s", BYTES_ARGS(place_path(ask->to)),
              watches ? "end" : "answer", bridge->trouble.code ? "; " : "",
              bridge->trouble.code ? down.message : "");
    fail(bridge, ask, &error, begun ? MESSAGE_INTERIM : MESSAGE_TRY_AGAIN);
    if (!begun || watches || !ask->from) {
        kept_drop(bridge, ask);
        return;
    }
    ask->item.flags |= ASK_TOLD;
    item_touch(bridge->core, bridge->instance, &ask->item);
}

static void pass_withdrawal(struct bridge *bridge, const struct message *ask, enum error_code code) {
    const struct place *sender = message_sender(ask);
    size_t mount = bridge->instance->place->size;
    outbox_add(bridge,
               &(struct envelope){.kind = (enum message_kind)CROSS_WITHDRAW,
                                  .to = {ask->to->text + mount, ask->to->size - mount},
                                  .from = place_path(sender),
                                  .from_incarnation = sender ? ask->from_incarnation : 0,
                                  .ref = wire_tag(ask->item.id, (enum crossing)ask->number),
                                  .number = code},
               0);
}

void asks_withdraw(struct bridge *bridge, const struct message *withdrawal) {
    struct message *ask = find(bridge, ticket_of(withdrawal));
    if (!ask || message_has(ask, ASK_WITHDRAWN)) return;
    bool is_quiet = withdrawal->number == STEMMA_OK, watches = message_has(ask, MESSAGE_WATCHES);
    /* A spawn stands, though nobody waits for its result any more. */
    bool has_left = (is_quiet && ask->number == CROSS_SPAWN) || !outbox_recall(bridge, ask->item.id);
    if (has_left) pass_withdrawal(bridge, ask, is_quiet || watches ? STEMMA_OK : STEMMA_TIMEOUT);
    ask->item.flags |= ASK_WITHDRAWN;
    if (is_quiet) {
        kept_drop(bridge, ask);
    } else if (!has_left || watches || bridge->trouble.code) {
        time_out(bridge, ask, has_left || ask->number == CROSS_AWAIT);
    } else {
        ask->time_ms = bridge->core->now_ms + GRACE_MS;
        item_touch(bridge->core, bridge->instance, &ask->item);
        note_overdue(bridge, ask);
    }
}

int64_t asks_expire(struct bridge *bridge) {
    for (const uint64_t *ticket; (ticket = g_queue_peek_head(&bridge->overdue));) {
        struct message *ask = find(bridge, *ticket);
        bool waits = ask && message_has(ask, ASK_WITHDRAWN) && !message_has(ask, ASK_TOLD);
        if (waits && ask->time_ms > bridge->core->now_ms) return ask->time_ms;
        if (waits) time_out(bridge, ask, true);
        g_free(g_queue_pop_head(&bridge->overdue));
    }
    return NEVER_MS;
}

static bool says_not_found(struct bytes error) {
    return bytes_equal(packed_text(error, "code"), bytes_of(error_name(STEMMA_NOT_FOUND)));
}

void asks_on_reply(struct bridge *bridge, const struct frame *frame) {
    struct message *ask = find(bridge, frame->envelope.ref | TAG_BITS);
    if (!ask) return;
    enum tag tag = wire_rules[ask->number].tag;
    uint32_t flags = frame->envelope.flags & wire_rules[CROSS_REPLY].flags;
    bool ok = flags & MESSAGE_OK;
    if (ask->number != CROSS_DELIVER) flags &= ~MESSAGE_DELIVERY;
    if (ok || !message_has(ask, ASK_WITHDRAWN)) flags &= ~MESSAGE_INTERIM;
    if ((flags & MESSAGE_INTERIM) && message_has(ask, ASK_TOLD)) return;
    if (flags & MESSAGE_INTERIM) {
        time_out(bridge, ask, true);
        return;
    }
    enum shape shape = !ok                           ? SHAPE_ERROR
                       : tag == TAG_DESCRIPTION      ? SHAPE_DESCRIPTION
                       : message_has(ask, ASK_TAKES) ? SHAPE_DELIVERIES
                                                     : SHAPE_VALUE;
    struct party there = {ask->to, bridge_mask(bridge, frame->envelope.from_incarnation)};
    struct buffer value = {0};
    struct error error;
    if (customs_check_size(bridge, frame, &error) ||
        customs_value(bridge, frame->envelope.payload, shape, &value, &error)) {
        error_prefix(&error, "the answer of %.*s", BYTES_ARGS(place_path(ask->to)));
        fail(bridge, ask, &error, 0);
    } else if (ask->number == CROSS_WAITS && !ok && !says_not_found(buffer_bytes(&value))) {
        describe_bridge(bridge, ask);
    } else {
        if (ok && ask->from)
            ties_note(bridge, CROSS_REPLY, tag, (struct party){ask->from, ask->from_incarnation}, there);
        answer(bridge, ask, flags, buffer_bytes(&value), there.incarnation);
    }
    buffer_free(&value);
    kept_drop(bridge, ask);
}

/* A queue's delivery waits as a send does: failing it would end the subscription. */
static bool is_hopeless(const struct bridge *bridge, const struct message *ask, bool has_left) {
    if (bridge->instance->phase || message_has(ask, ASK_IMPATIENT)) return true;
    if (bridge_is_astray(bridge) && !message_sender(ask) && !has_left) return true;
    if (bridge->trouble.code == STEMMA_UNAVAILABLE || ask->number == CROSS_DELIVER) return false;
    return !has_left || bridge->trouble.code == STEMMA_LOST;
}

void asks_give_up(struct bridge *bridge) {
    struct error error, doubt;
    standing_explain(bridge, &error);
    error_set(&doubt, STEMMA_UNKNOWN_OUTCOME, "the request may or may not have taken effect: %s",
              error.message);
    EACH_ITEM(struct message, ask, bridge->instance, LIST_KEPT) {
        if (!kept_is(ask, KEPT_ASK)) continue;
        bool has_left = !g_hash_table_contains(bridge->unsent, &ask->item.id);
        if (!is_hopeless(bridge, ask, has_left)) continue;
        bool is_in_doubt = has_left && !message_has(ask, ASK_IMPATIENT);
        outbox_recall(bridge, ask->item.id);
        asks_turn_down(bridge, ask, (enum crossing)ask->number, is_in_doubt ? &doubt : &error, is_in_doubt);
        kept_drop(bridge, ask);
    }
}
