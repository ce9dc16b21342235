/* An idempotency key stands between clients and the one request that it has sent for them. It keeps that
 * request's address as its input, the answer as its outcome, and the clients as watchers. */
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"

#define KEY_KEEP_MS (7 * 86400000LL)

static void settle(struct core *core, struct instance *key, uint32_t flags, struct bytes value) {
    outcome_set(core, key, flags & MESSAGE_OK ? STATUS_COMPLETED : STATUS_FAILED, value);
    key->ledger->expire_ms = core->now_ms + KEY_KEEP_MS;
}

static void begin(struct core *core, struct instance *key, const struct message *message) {
    key->presence = PRESENCE_KEY;
    key->flags |= INSTANCE_DURABLE;
    key->incarnation = core_random(core);
    ledger_restart(core, key, true);
    struct message *input = message_new(MESSAGE_KEYED, message_name(message), NO_BYTES, NO_BYTES);
    input->item.id = ID_INPUT;
    item_add(core, key, LIST_KEPT, &input->item);
    struct bytes payload = message_payload(message);
    if (message->item.kind == MESSAGE_REMEMBER) {
        settle(core, key, MESSAGE_OK, payload);
        return;
    }
    struct record record;
    struct envelope envelope;
    record_read(&record, &payload);
    envelope_read(&envelope, &record);
    struct message *request = message_open(&core->places, &envelope);
    request->item.flags |= MESSAGE_FOR_CLIENT;
    input->to = place_hold(request->to);
    input->number = request->item.kind;
    post(core, key, request);
}

static bool is_being_withdrawn(struct instance *key) {
    EACH_ITEM(struct message, watcher, key, LIST_WATCHERS) {
        if (message_has(watcher, MESSAGE_CUT_SHORT)) return true;
    }
    return false;
}

/* A repeat that comes while the request is being withdrawn is kept whole, to be asked anew. */
static void on_ask(struct core *core, struct instance *key, struct message *message) {
    if (key->presence == PRESENCE_ABSENT && message->item.kind == MESSAGE_KEYED && !message->payload_size) {
        post_refusal(core, NULL, message, STEMMA_NOT_FOUND, "the idempotency key is new");
        return;
    }
    if (key->presence == PRESENCE_ABSENT) begin(core, key, message);
    if (!bytes_equal(message_name(item_find(key, LIST_KEPT, ID_INPUT)), message_name(message))) {
        post_refusal(core, NULL, message, STEMMA_REFUSED, ERROR_KEY_REUSED);
        return;
    }
    message->item.flags |= MESSAGE_WATCHES;
    if (outcome_of(key)) {
        outcome_answer(core, key, message);
    } else if (is_being_withdrawn(key)) {
        deliver_watcher(core, key, message);
        return;
    } else {
        deliver_watcher(core, key, message_stub(message));
    }
    message_free(&core->places, message);
}

static void on_reply(struct core *core, struct instance *key, const struct message *reply) {
    bool interim = message_has(reply, MESSAGE_INTERIM), undone = message_has(reply, MESSAGE_TRY_AGAIN);
    struct link *repeats = NULL;
    EACH_ITEM(struct message, watcher, key, LIST_WATCHERS) {
        bool waits_on = !message_has(watcher, MESSAGE_CUT_SHORT);
        if (interim && waits_on) continue;
        if (undone && waits_on && watcher->payload_size) {
            item_remove(core, key, &watcher->item);
            ring_append(&repeats, &watcher->item.link);
            continue;
        }
        post_reply(core, key, watcher, reply->item.flags, message_payload(reply));
        item_drop(core, key, &watcher->item);
    }
    if (undone) {
        instance_clear(core, key);
        ledger_restart(core, key, false);
        for (struct link *repeat; (repeat = ring_shift(&repeats));)
            on_ask(core, key, (struct message *)repeat);
    } else if (!interim) {
        settle(core, key, reply->item.flags, message_payload(reply));
    }
}

/* A call that nobody else waits for is withdrawn too, so that it never runs if it has not begun. */
static void on_timeout(struct core *core, struct instance *key, const struct message *withdrawal) {
    struct message *watcher = deliver_find_watcher(key, withdrawal),
                   *input = item_find(key, LIST_KEPT, ID_INPUT);
    if (!watcher) return;
    if (input->number == MESSAGE_CALL && watcher->item.link.next == &watcher->item.link) {
        struct message *onward = message_bare(MESSAGE_WITHDRAW);
        onward->number = STEMMA_TIMEOUT;
        watcher->item.flags |= MESSAGE_CUT_SHORT;
        item_touch(core, key, &watcher->item);
        post_to(core, key, input->to, 0, onward);
        return;
    }
    place_release(&core->places, watcher->to); /* The error names the instance, not the key. */
    watcher->to = place_hold(input->to);
    deliver_give_up(core, key, watcher, STEMMA_TIMEOUT, NO_BYTES, true);
    item_drop(core, key, &watcher->item);
}

void key_deliver(struct core *core, struct instance *key, struct message *message) {
    enum message_kind kind = message->item.kind;
    if (kind == MESSAGE_KEYED || kind == MESSAGE_REMEMBER) {
        on_ask(core, key, message);
        return;
    }
    if (kind == MESSAGE_REPLY && message->to_incarnation == key->incarnation) on_reply(core, key, message);
    if (kind == MESSAGE_WITHDRAW) on_timeout(core, key, message);
    message_free(&core->places, message);
}
