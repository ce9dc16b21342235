/* A bridge as a process: what arrives, its turns, and its end. */
#include "bridge/parts.h"

void kept_add(struct bridge *bridge, enum kept kind, uint64_t id, struct message *message) {
    message->item.kind = MESSAGE_HOLDINGS;
    message->item.extent = (uint8_t)kind;
    message->item.id = id;
    bridge->counts[kind]++;
    item_add(bridge->core, bridge->instance, kind == KEPT_OUTGOING ? LIST_ASIDE : LIST_KEPT, &message->item);
}

void kept_drop(struct bridge *bridge, struct message *message) {
    bridge->counts[message->item.extent]--;
    item_drop(bridge->core, bridge->instance, &message->item);
}

static int check(struct bytes path, struct bytes input, bool *memory_only, struct error *error) {
    (void)input;
    *memory_only = false;
    return path_parent(path).size ? error_set(error, STEMMA_REFUSED, "only the config makes one") : 0;
}

static void *wake(struct core *core, struct instance *instance) {
    struct bridge *bridge = memory_alloc(sizeof *bridge);
    *bridge = (struct bridge){.core = core,
                              .instance = instance,
                              .unsent = g_hash_table_new(g_int64_hash, g_int64_equal),
                              .is_crowded = instance_list(instance, LIST_HOLDING),
                              .heard_ms = core->now_ms};
    EACH_ITEM(struct message, kept, instance, LIST_KEPT)
    if (kept->item.kind == MESSAGE_HOLDINGS && kept->item.extent < KEPT_COUNT)
        bridge->counts[kept->item.extent]++;
    standing_read(bridge);
    outbox_restore(bridge);
    asks_restore(bridge);
    return bridge;
}

static void count_as(bool *counted, size_t *count, bool now) {
    *count += (size_t)now - *counted;
    *counted = now;
}

/* Tells the engine whether it is worth waiting for. */
static void publish(struct bridge *bridge) {
    const size_t *counts = bridge->counts;
    struct core_counts *shown = &bridge->core->counts;
    bool goes_on = !instance_has(bridge->instance, INSTANCE_SUSPENDED);
    bool is_owed = counts[KEPT_ASK] || counts[KEPT_CONVERSATION] || counts[KEPT_SUBSCRIPTION] ||
                   instance_list(bridge->instance, LIST_HOLDING);
    count_as(&bridge->is_sending, &shown->sending,
             goes_on && bridge_is_near(bridge) && counts[KEPT_OUTGOING] && !bridge->trouble.code);
    count_as(&bridge->is_awaiting, &shown->awaiting, goes_on && is_owed);
}

static void let_sleep(struct core *core, void *mind) {
    struct bridge *bridge = mind;
    count_as(&bridge->is_sending, &core->counts.sending, false);
    count_as(&bridge->is_awaiting, &core->counts.awaiting, false);
    if (bridge->poll) message_free(&core->places, bridge->poll);
    g_hash_table_destroy(bridge->unsent);
    g_queue_clear_full(&bridge->overdue, g_free);
    buffer_free(&bridge->alias);
    buffer_free(&bridge->prefix);
    buffer_free(&bridge->scratch);
    free(bridge);
}

static void carry(struct core *core, struct instance *instance, struct message *message) {
    outward_carry(core, instance, message);
    publish(bridge_of(instance));
}

static bool on_arrival(struct core *core, struct instance *instance, struct message *message) {
    struct bridge *bridge = bridge_of(instance);
    switch (message->item.kind) {
    case MESSAGE_EXCHANGE: far_on_request(bridge, message); return true;
    case MESSAGE_WITHDRAW: return far_on_withdrawal(bridge, message);
    case MESSAGE_EXCHANGED:
        if (instance->phase) return false;
        near_on_answer(bridge, message);
        return true;
    case MESSAGE_REPLY: /* These three are for the other side's clients. */
    case MESSAGE_HOLD:
    case MESSAGE_RELEASE:
        if (instance->phase) return false;
        carry(core, instance, message);
        return true;
    case MESSAGE_CALL:
    case MESSAGE_SEND:
        post_refusal(core, instance, message, STEMMA_NO_HANDLER, "%.*s is a bridge; address a path below it",
                     BYTES_ARGS(instance_path(instance)));
        return true;
    case MESSAGE_INSPECT:
    case MESSAGE_WAITS:
        if (!bridge_is_near(bridge) && !instance->phase) far_turn(bridge); /* It may have gone quietly. */
        return false;
    default: return false;
    }
}

static void close_down(struct bridge *bridge) {
    (bridge_is_near(bridge) ? near_close : far_close)(bridge);
    asks_give_up(bridge);
    outbox_close(bridge);
    ties_close(bridge);
    bridge->instance->flags &= ~(INSTANCE_LINGERS | INSTANCE_BUSY);
}

static void take_turn(struct core *core, struct instance *instance) {
    struct bridge *bridge = bridge_of(instance);
    if (instance->phase) {
        if (instance_has(instance, INSTANCE_LINGERS)) close_down(bridge);
        return;
    }
    int64_t overdue_ms = asks_expire(bridge),
            due_ms = (bridge_is_near(bridge) ? near_turn : far_turn)(bridge);
    built_in_set_alarm(core, instance, MIN(due_ms, overdue_ms));
    if (bridge->is_crowded && !outbox_is_full(bridge, 2)) {
        bridge->is_crowded = false;
        pressure_release(core, instance);
    }
    /* Not just while it holds a poll: each change of this is written to disk. */
    bool is_connected = bridge_is_near(bridge) || (bridge->their_most_bytes && !bridge->trouble.code);
    instance->flags = (instance->flags & ~INSTANCE_BUSY) | (is_connected ? INSTANCE_BUSY : 0);
    publish(bridge);
}

#define BRIDGE_PROCESS(process, admission)                                                                   \
    {                                                                                                        \
        .name = (process), .admits = (admission), .carry = carry, .check = check, .start = standing_start,   \
        .wake = wake, .sleep = let_sleep, .deliver = on_arrival, .turn = take_turn, .seal = standing_seal,   \
        .show = standing_show                                                                                \
    }

const struct built_in bridge_near_process = BRIDGE_PROCESS(PATH_NEAR_BRIDGE, near_admits);
const struct built_in bridge_far_process = BRIDGE_PROCESS(PATH_FAR_BRIDGE, far_admits);
