#include "base/pack.h"
#include "broker/parts.h"

enum { KEEP_IDLE_MS = 600000 };

int destination_check(struct bytes path, struct bytes input, bool *memory_only, struct error *error) {
    struct properties properties;
    int rc = properties_open(&properties, path, input, error);
    *memory_only |= !properties.durable;
    properties_free(&properties);
    return rc;
}

static void keep_properties(struct core *core, struct instance *instance,
                            const struct properties *properties) {
    buffer_recycle(&core->scratch);
    properties_pack(properties, instance_path(instance), true, &core->scratch);
    holding_put(core, instance, HOLDING_PROPERTIES, 0, buffer_bytes(&core->scratch));
    if (core->options.roster) holding_find(instance, HOLDING_PROPERTIES, 0)->item.marks |= ITEM_OWED;
}

void destination_start(struct core *core, struct instance *instance, const struct message *spawn) {
    struct properties properties;
    struct error unused; /* It has been checked. */
    properties_open(&properties, instance_path(instance), message_payload(spawn), &unused);
    if (message_has(spawn, MESSAGE_ON_DEMAND)) properties.keep_idle_ms = KEEP_IDLE_MS;
    properties.durable = instance_is_durable(instance);
    keep_properties(core, instance, &properties);
    properties_free(&properties);
    /* So that ids go on rising from one life of a path to the next, and still fit in a double. */
    instance->next_id = (uint64_t)core->now_ms * 1000;
}

static void read_properties(struct destination *destination) {
    struct instance *instance = destination->instance;
    const struct message *kept = holding_find(instance, HOLDING_PROPERTIES, 0);
    struct error unused; /* They have been checked. */
    properties_free(&destination->properties);
    selector_free(destination->selector);
    properties_open(&destination->properties, instance_path(instance),
                    kept ? message_payload(kept) : NO_BYTES, &unused);
    selector_compile(buffer_bytes(&destination->properties.selector), &destination->selector, &unused);
}

void destination_open(struct destination *destination, struct core *core, struct instance *instance) {
    *destination = (struct destination){.core = core, .instance = instance, .used_ms = core->now_ms};
    read_properties(destination);
    const struct message *kept = holding_find(instance, HOLDING_TOTALS, 0);
    struct bytes packed = kept ? message_payload(kept) : NO_BYTES;
    struct record record;
    if (!record_read(&record, &packed)) return;
    /* A restart has ended its clients' subscriptions, so it was in use until then. */
    int64_t used_ms = (int64_t)record_number(&record);
    if (used_ms) destination->used_ms = used_ms;
    for (size_t i = 0; i < TOTAL_COUNT; i++) destination->totals[i] = record_number(&record);
}

void destination_close(struct destination *destination) {
    properties_free(&destination->properties);
    selector_free(destination->selector);
    buffer_free(&destination->scratch);
}

void destination_seal(struct core *core, struct instance *instance) {
    struct destination *destination = instance->extras->built;
    struct buffer *out = &destination->scratch;
    buffer_recycle(out);
    pack_array(out, 1 + TOTAL_COUNT);
    pack_int64(out, instance_has(instance, INSTANCE_BUSY) ? 0 : destination->used_ms);
    for (size_t i = 0; i < TOTAL_COUNT; i++) pack_uint64(out, destination->totals[i]);
    holding_put(core, instance, HOLDING_TOTALS, 0, buffer_bytes(out));
}

void destination_use(struct destination *destination) {
    destination->used_ms = destination->core->now_ms;
    ledger_note(destination->core, destination->instance);
}

void destination_configure(struct destination *destination, struct message *ask) {
    struct core *core = destination->core;
    struct instance *instance = destination->instance;
    struct bytes path = instance_path(instance);
    struct properties changed;
    struct error error;
    properties_open(&changed, path, message_payload(holding_find(instance, HOLDING_PROPERTIES, 0)), &error);
    /* What an administrator has set must not vanish with an idle queue. */
    if (ask->payload_size && changed.keep_idle_ms == KEEP_IDLE_MS) changed.keep_idle_ms = UNLIMITED;
    int rc = properties_change(&changed, path, message_payload(ask), &error);
    if (rc == 0 && changed.durable != instance_is_durable(instance))
        rc = error_set(&error, STEMMA_REFUSED, "durable cannot change while %.*s lives", BYTES_ARGS(path));
    if (rc == 0) keep_properties(core, instance, &changed);
    properties_free(&changed);
    if (rc) {
        broker_refuse(core, instance, ask, &error);
        return;
    }
    read_properties(destination);
    buffer_recycle(&destination->scratch);
    properties_pack(&destination->properties, path, false, &destination->scratch);
    broker_answer(core, instance, ask, buffer_bytes(&destination->scratch));
}

void destination_put_off(struct destination *destination, struct message *message) {
    struct core *core = destination->core;
    if (!message->to_incarnation) {
        deliver_later(core, destination->instance, message);
    } else if (message_has(message, MESSAGE_ASKS | MESSAGE_PUBLISHED)) {
        post_ended(core, destination->instance, message);
    } else {
        struct letter letter = letter_of(core, message);
        letter_bury(destination, &letter, REASON_TERMINATED);
        message_free(&core->places, message);
    }
}

void destination_rest(struct destination *destination, bool unused, int64_t due_ms) {
    struct core *core = destination->core;
    struct instance *instance = destination->instance;
    int64_t keep_ms = destination->properties.keep_idle_ms;
    unused &= keep_ms != UNLIMITED && !instance->mail && !instance->children &&
              !instance_has(instance, INSTANCE_SUSPENDED);
    if (unused && destination->used_ms + keep_ms < due_ms) due_ms = destination->used_ms + keep_ms;
    if (unused && destination->used_ms + keep_ms <= core->now_ms) {
        ending_begin(core, instance, STATUS_COMPLETED, NO_BYTES);
        built_in_again(core, instance);
    } else {
        built_in_set_alarm(core, instance, due_ms);
    }
}

void destination_show(const struct destination *destination, struct buffer *out, unsigned more) {
    static const char *const names[TOTAL_COUNT] = {"received", "finished", "retried", "dead", "discarded"};
    pack_map(out, 1 + TOTAL_COUNT + more);
    pack_text(out, "properties");
    properties_pack(&destination->properties, instance_path(destination->instance), false, out);
    for (size_t i = 0; i < TOTAL_COUNT; i++) {
        pack_text(out, names[i]);
        pack_uint64(out, destination->totals[i]);
    }
}

void destination_keep_subscription(struct destination *destination, struct message *message) {
    struct core *core = destination->core;
    struct instance *instance = destination->instance;
    struct message *old = item_find(instance, LIST_KEPT, broker_subscription_id(message));
    post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
    if (core->options.roster && message_has(message, MESSAGE_FROM_DURABLE)) message->item.marks = ITEM_OWED;
    message->item.flags = 0;
    message->item.id = broker_subscription_id(message);
    message->number = old ? old->number : instance_serial(instance); /* Its place in the line. */
    if (old) item_drop(core, instance, &old->item);
    item_add(core, instance, LIST_KEPT, &message->item);
}

void destination_tell_subscribers(struct destination *destination) {
    EACH_ITEM(struct message, kept, destination->instance, LIST_KEPT) {
        if (kept->item.kind != MESSAGE_SUBSCRIBE) continue;
        post_to(destination->core, destination->instance, kept->from, kept->from_incarnation,
                message_bare(MESSAGE_UNSUBSCRIBE));
    }
}

static void add_sequel(struct link **sequel, const struct instance *instance, struct message *message) {
    message->to = place_hold(instance->place);
    message->scope = instance->scope;
    ring_append(sequel, &message->item.link);
}

/* Its subscribers on other nodes have noticed nothing, and would wait for ever. So it begins again, empty. */
void destination_lose(struct core *core, struct instance *instance, struct link **sequel) {
    const struct message *properties = holding_find(instance, HOLDING_PROPERTIES, 0);
    struct bytes path = instance_path(instance);
    if (!properties || (path_parent(path).size && !built_in_adopts(core, path))) return;
    EACH_ITEM(struct message, kept, instance, LIST_KEPT) {
        if (kept->item.kind != MESSAGE_SUBSCRIBE) continue;
        if (!*sequel)
            add_sequel(sequel, instance,
                       message_new(MESSAGE_SPAWN, NO_BYTES, message_payload(properties), NO_BYTES));
        struct message *again = message_new(MESSAGE_SUBSCRIBE, NO_BYTES, NO_BYTES, message_extra(kept));
        again->item.flags = MESSAGE_FROM_DURABLE;
        again->from = place_hold(kept->from);
        again->from_incarnation = kept->from_incarnation;
        add_sequel(sequel, instance, again);
    }
}
