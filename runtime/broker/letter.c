#include "base/pack.h"
#include "base/tree.h"
#include "broker/parts.h"

void letter_stamp(struct core *core, struct message *message) {
    int64_t ttl_ms = broker_request_of(message).ttl_ms;
    /* A call that is not begun by its deadline never runs. A send's deadline is only for getting in. */
    if (message->item.kind == MESSAGE_SEND) message->time_ms = 0;
    if (ttl_ms > 0 && (!message->time_ms || core->now_ms + ttl_ms < message->time_ms))
        message->time_ms = core->now_ms + ttl_ms;
}

struct letter letter_of(struct core *core, const struct message *message) {
    struct broker_request request = broker_request_of(message);
    bool published = message_has(message, MESSAGE_PUBLISHED);
    const struct place *sender = message_sender(message);
    return (struct letter){.name = request.name,
                           .payload = request.payload,
                           .headers = request.headers,
                           .original = request.original,
                           .sender = published ? request.publisher : place_path(sender),
                           .sent_ms = core->now_ms,
                           .expire_ms = message->time_ms ? message->time_ms : NEVER_MS,
                           .producer = sender ? sender->hash : request.consumer + 1,
                           .node = request.node,
                           .dead = message_has(message, MESSAGE_DEAD)};
}

void letter_pack(struct buffer *out, const struct letter *letter) {
    pack_array(out, 11 + (letter->node != 0));
    pack_uint64(out, letter->id);
    pack_string(out, letter->name);
    pack_blob(out, letter->payload);
    pack_blob(out, letter->headers);
    pack_string(out, letter->sender);
    pack_int64(out, letter->sent_ms);
    pack_int64(out, letter->expire_ms == NEVER_MS ? 0 : letter->expire_ms);
    pack_uint64(out, letter->caller);
    pack_uint64(out, letter->producer);
    pack_flag(out, letter->dead);
    pack_blob(out, letter->original);
    if (letter->node) pack_uint64(out, letter->node);
}

struct letter letter_read(struct bytes packed) {
    struct letter letter = {.packed = packed};
    struct record record;
    record_read(&record, &packed);
    letter.id = record_number(&record);
    letter.name = record_bytes(&record);
    letter.payload = record_bytes(&record);
    letter.headers = record_bytes(&record);
    letter.sender = record_bytes(&record);
    letter.sent_ms = (int64_t)record_number(&record);
    letter.expire_ms = (int64_t)record_number(&record);
    if (!letter.expire_ms) letter.expire_ms = NEVER_MS;
    letter.caller = record_number(&record);
    letter.producer = record_number(&record);
    letter.dead = record_number(&record);
    letter.original = record_bytes(&record);
    letter.node = record_number(&record);
    return letter;
}

void letter_deliver(struct destination *from, const struct letter *letter, uint32_t attempt,
                    const struct message *subscription, bool asks) {
    struct buffer *payload = &from->core->scratch;
    buffer_recycle(payload);
    built_in_pack_label(payload, &(struct label){letter->id, attempt, letter->headers, letter->sender,
                                                 instance_path(from->instance)});
    size_t label_size = payload->size;
    buffer_add(payload, letter->payload);
    struct message *delivery = message_new(MESSAGE_DELIVER, letter->name, buffer_bytes(payload), NO_BYTES);
    delivery->item.flags = MESSAGE_DELIVERY | (asks ? MESSAGE_ASKS : 0);
    delivery->number = label_size;
    delivery->ref = letter->id;
    delivery->time_ms = asks && letter->expire_ms != NEVER_MS ? letter->expire_ms : 0;
    post_to(from->core, from->instance, subscription->from, subscription->from_incarnation, delivery);
}

/* Appends the headers with these two in the place of any that they had, or without, if there is no reason. */
static void relabel(struct buffer *out, struct bytes headers, struct bytes origin, const char *reason) {
    struct tree tree;
    struct error unused;
    size_t mark = pack_open(out), count = 0;
    if (tree_parse(&tree, headers, LIMITS_MAX_LEVELS, &unused) == 0) {
        for (uint32_t i = 0; tree.root.type == MSGPACK_OBJECT_MAP && i < tree.root.via.map.size; i++) {
            const msgpack_object_kv *pair = &tree.root.via.map.ptr[i];
            struct bytes key = tree_text(&pair->key);
            if (bytes_equal(key, BYTES("origin")) || bytes_equal(key, BYTES("reason"))) continue;
            tree_pack(out, &pair->key);
            tree_pack(out, &pair->val);
            count++;
        }
        tree_free(&tree);
    }
    if (reason) {
        pack_text(out, "origin");
        pack_string(out, origin);
        pack_text(out, "reason");
        pack_text(out, reason);
    }
    pack_close_map(out, mark, count + (reason ? 2 : 0));
}

static void forward(struct core *core, struct instance *from, const struct letter *letter, struct bytes to,
                    struct bytes headers, uint32_t flags) {
    struct message *message = broker_message(core, MESSAGE_SEND,
                                             &(struct broker_request){.name = letter->name,
                                                                      .payload = letter->payload,
                                                                      .headers = headers,
                                                                      .original = letter->original});
    message->item.flags = flags;
    message->to = place_get(&core->places, to);
    post(core, from, message);
}

static void send_dead(struct core *core, struct instance *from, const struct letter *letter, struct bytes to,
                      struct bytes origin, const char *reason) {
    struct buffer headers = {0};
    /* One that only goes round again keeps saying where it came from. */
    bool again = letter->dead && bytes_equal(to, origin);
    if (!again) relabel(&headers, letter->headers, origin, reason);
    forward(core, from, letter, to, again ? letter->headers : buffer_bytes(&headers), MESSAGE_DEAD);
    buffer_free(&headers);
}

void letter_bury(struct destination *from, const struct letter *letter, enum reason reason) {
    static const char *const reasons[] = {"attempts", "expired", "full", "terminated"};
    struct bytes own = instance_path(from->instance), to = buffer_bytes(&from->properties.dead_letter);
    /* Full queues must not pass a dead letter round for ever. */
    if (to.size && letter->dead && reason == REASON_FULL) to = BYTES(BROKER_DEAD_LETTERS);
    bool discards = !to.size || (bytes_equal(to, own) && reason >= REASON_FULL);
    from->totals[discards ? TOTAL_DISCARDED : TOTAL_DEAD]++;
    ledger_note(from->core, from->instance);
    if (discards) from->core->counts.dropped++;
    if (!discards) send_dead(from->core, from->instance, letter, to, own, reasons[reason]);
}

void letter_refuse(struct destination *at, struct message *message, const char *why) {
    if (message_has(message, MESSAGE_ASKS)) {
        post_refusal(at->core, at->instance, message, STEMMA_FULL, "%.*s refuses the message: %s",
                     BYTES_ARGS(instance_path(at->instance)), why);
        return;
    }
    struct letter letter = letter_of(at->core, message);
    letter_bury(at, &letter, REASON_FULL);
    message_free(&at->core->places, message);
}

bool broker_rescue(struct core *core, const struct message *message, enum error_code code) {
    struct bytes path = place_path(message->to), last = BYTES(BROKER_DEAD_LETTERS);
    /* A topic owes nothing to a subscription that has ended. */
    if (message_has(message, MESSAGE_PUBLISHED) ||
        (message_has(message, MESSAGE_DEAD) && bytes_equal(path, last)))
        return false;
    struct letter letter = letter_of(core, message);
    send_dead(core, NULL, &letter, last, letter.dead ? last : path,
              code == STEMMA_REFUSED           ? "refused"
              : code == STEMMA_UNKNOWN_OUTCOME ? "unknown_outcome"
                                               : "terminated");
    return true;
}

bool letter_revive(struct destination *from, const struct letter *letter) {
    struct tree tree;
    struct error unused;
    if (!letter->dead || tree_parse(&tree, letter->headers, LIMITS_MAX_LEVELS, &unused)) return false;
    struct bytes origin = tree_text(tree_get(&tree.root, "origin"));
    buffer_recycle(&from->scratch);
    relabel(&from->scratch, letter->headers, NO_BYTES, NULL);
    if (origin.size) forward(from->core, from->instance, letter, origin, buffer_bytes(&from->scratch), 0);
    tree_free(&tree);
    return origin.size;
}
