/* A topic keeps no messages, but for its mail while it is suspended, or held by a full subscriber. A queue
 * below it applies its own selector. */
#include <glib.h>

#include "base/pack.h"
#include "broker/parts.h"

struct topic {
    struct destination at;
    GHashTable *selectors; /* By subscription, of which each has an entry. */
};

static void free_selector(void *selector) { selector_free(selector); }

static int enrol(struct topic *topic, const struct message *subscription, struct error *error) {
    struct selector *selector;
    if (selector_compile(broker_request_of(subscription).selector, &selector, error)) return (int)error->code;
    g_hash_table_insert(topic->selectors, (void *)subscription, selector);
    return 0;
}

static void subscribe(struct topic *topic, struct message *message) {
    struct instance *instance = topic->at.instance;
    struct message *old = item_find(instance, LIST_KEPT, broker_subscription_id(message));
    struct error error;
    if (!old && g_hash_table_size(topic->selectors) >= topic->at.properties.max_active) {
        post_refusal(topic->at.core, instance, message, STEMMA_FULL, "%.*s has as many subscribers as it may",
                     BYTES_ARGS(instance_path(instance)));
    } else if (enrol(topic, message, &error)) {
        broker_refuse(topic->at.core, instance, message, &error);
    } else {
        if (old) g_hash_table_remove(topic->selectors, old);
        destination_keep_subscription(&topic->at, message);
    }
}

static void unsubscribe(struct topic *topic, struct message *message) {
    struct message *old = item_find(topic->at.instance, LIST_KEPT, broker_subscription_id(message));
    message_free(&topic->at.core->places, message);
    if (!old) return;
    g_hash_table_remove(topic->selectors, old);
    item_drop(topic->at.core, topic->at.instance, &old->item);
    destination_use(&topic->at);
}

static void pass_down(struct topic *topic, const struct message *message, const struct letter *letter) {
    struct core *core = topic->at.core;
    struct broker_request request = broker_request_of(message);
    request.publisher = letter->sender;
    request.tx = NO_BYTES;
    if (locality_is(&topic->at, LOCALITY_ONLY))
        request.receipt.life = locality_node(core, letter->sender, letter->node);
    EACH_ITEM(struct future, child, topic->at.instance, LIST_FUTURES) {
        if (!future_has(child, FUTURE_CHILD) || !broker_is_queue(place_path(child->to))) continue;
        struct message *copy = broker_message(core, MESSAGE_SEND, &request);
        copy->item.flags = MESSAGE_PUBLISHED;
        post_to(core, topic->at.instance, child->to, child->to_incarnation, copy);
    }
}

static bool is_for(const struct topic *topic, const struct letter *letter,
                   const struct message *subscription) {
    const struct core *core = topic->at.core;
    return selector_match(g_hash_table_lookup(topic->selectors, subscription), letter->headers) &&
           (!locality_is(&topic->at, LOCALITY_ONLY) ||
            locality_allows(core, letter, locality_node(core, place_path(subscription->from), 0)));
}

static void publish(struct topic *topic, struct message *message) {
    struct core *core = topic->at.core;
    struct instance *instance = topic->at.instance;
    struct letter letter = letter_of(core, message);
    letter.id = ++instance->next_id;
    EACH_ITEM(struct message, kept, instance, LIST_KEPT) {
        if (kept->item.kind == MESSAGE_SUBSCRIBE && is_for(topic, &letter, kept))
            letter_deliver(&topic->at, &letter, 1, kept, false);
    }
    pass_down(topic, message, &letter);
    topic->at.totals[TOTAL_RECEIVED]++;
    destination_use(&topic->at);
    broker_answer(core, instance, message, NO_BYTES);
}

static bool is_stopped(const struct instance *instance) {
    return instance_has(instance, INSTANCE_SUSPENDED) || instance_list(instance, LIST_HELD_BY);
}

static void put(struct topic *topic, struct message *message) {
    struct core *core = topic->at.core;
    struct instance *instance = topic->at.instance;
    if (!deliver_admits(core, instance, message)) return;
    struct letter letter = letter_of(core, message);
    if (letter_bytes(&letter) > topic->at.properties.max_message_bytes) {
        letter_refuse(&topic->at, message, "it is larger than max_message_bytes");
    } else if (!is_stopped(instance) && !instance->mail) {
        publish(topic, message);
    } else if (instance_has(instance, INSTANCE_SUSPENDED)) {
        post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
        message->item.flags &= ~MESSAGE_ASKS;
        item_add(core, instance, LIST_ASIDE, &message->item);
        pressure_apply(core, instance, message);
    } else {
        item_add(core, instance, LIST_ASIDE, &message->item);
        pressure_hold(core, instance, message);
    }
}

static bool on_arrival(struct core *core, struct instance *instance, struct message *message) {
    struct topic *topic = instance->extras->built;
    enum message_kind kind = message->item.kind;
    bool configures = kind == MESSAGE_BROKER && broker_request_of(message).verb == BROKER_CONFIGURE;
    if (kind == MESSAGE_UNSUBSCRIBE) {
        unsubscribe(topic, message);
    } else if (kind == MESSAGE_CALL || (kind == MESSAGE_BROKER && !configures)) {
        post_refusal(core, instance, message, STEMMA_REFUSED,
                     "%.*s is a topic, which keeps no messages and gives no replies; use a queue under it",
                     BYTES_ARGS(instance_path(instance)));
    } else if (kind != MESSAGE_SEND && kind != MESSAGE_SUBSCRIBE && !configures) {
        if (kind == MESSAGE_CHILD_ENDED) destination_use(&topic->at);
        return false;
    } else if (instance->phase) {
        destination_put_off(&topic->at, message);
    } else if (configures) {
        destination_configure(&topic->at, message);
    } else {
        (kind == MESSAGE_SEND ? put : subscribe)(topic, message);
    }
    return true;
}

static void take_turn(struct core *core, struct instance *instance) {
    struct topic *topic = instance->extras->built;
    if (instance->phase) {
        if (instance_has(instance, INSTANCE_LINGERS)) destination_tell_subscribers(&topic->at);
        instance->flags &= ~INSTANCE_LINGERS;
        return;
    }
    for (struct message *message; !is_stopped(instance) && (message = item_first(instance, LIST_ASIDE));) {
        item_remove(core, instance, &message->item);
        publish(topic, message);
    }
    if (!instance->mail && instance_list(instance, LIST_HOLDING)) pressure_release(core, instance);
    destination_rest(&topic->at, !g_hash_table_size(topic->selectors), NEVER_MS);
}

static void *wake(struct core *core, struct instance *instance) {
    struct topic *topic = memory_alloc(sizeof *topic);
    struct error unused; /* They have compiled before. */
    destination_open(&topic->at, core, instance);
    topic->selectors = g_hash_table_new_full(NULL, NULL, NULL, free_selector);
    EACH_ITEM(struct message, kept, instance, LIST_KEPT)
    if (kept->item.kind == MESSAGE_SUBSCRIBE) enrol(topic, kept, &unused);
    return topic;
}

static void let_sleep(struct core *core, void *mind) {
    (void)core;
    struct topic *topic = mind;
    g_hash_table_destroy(topic->selectors);
    destination_close(&topic->at);
    free(topic);
}

static void show(struct core *core, struct instance *instance, struct buffer *out) {
    (void)core;
    const struct topic *topic = instance->extras->built;
    destination_show(&topic->at, out, 1);
    pack_text(out, "consumers");
    pack_uint32(out, g_hash_table_size(topic->selectors) + instance->children);
}

const struct built_in topic_process = {.name = "topic",
                                       .on_demand = true,
                                       .adopts = "queue",
                                       .check = destination_check,
                                       .start = destination_start,
                                       .wake = wake,
                                       .sleep = let_sleep,
                                       .deliver = on_arrival,
                                       .turn = take_turn,
                                       .lose = destination_lose,
                                       .seal = destination_seal,
                                       .show = show};
