/* While `when:missing` is asked about a child, a gate holds back the messages for it, even once it has been
 * spawned: a later one must not overtake them. */
#include "base/pack.h"
#include "core/parts/deadlock.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/ties.h"

/* The parent's task that sent the message, if one did and is still there. */
static const struct task *sending_task(struct instance *parent, const struct message *message) {
    return message->from == parent->place ? item_find(parent, LIST_TASKS, message->number) : NULL;
}

/* NULL once it has begun. */
static struct message *queued_hook(struct instance *parent, const struct message *gate) {
    if (message_has(gate, MESSAGE_OK)) return NULL;
    struct message *hook = item_last(parent, message_has(gate, MESSAGE_NESTED) ? LIST_URGENT : LIST_MAIL);
    while (hook && (hook->item.kind != MESSAGE_MISSING || hook->from != gate->from))
        hook = item_before(parent, &hook->item);
    return hook;
}

/* The sender may wait for the child, so the hook cannot wait for the sender's turn to end. */
static void nest_hook(struct core *core, struct instance *parent, struct message *gate) {
    struct message *hook = queued_hook(parent, gate);
    gate->item.flags |= MESSAGE_NESTED;
    if (!hook) return;
    item_move(core, parent, LIST_URGENT, &hook->item);
    core_ready(core, parent);
}

static void hold_back(struct core *core, struct instance *parent, struct message *gate,
                      struct message *message) {
    if (!deliver_admits(core, parent, message)) return;
    const struct task *task = sending_task(parent, message);
    bool own_turn = task ? task_has(task, TASK_HOLDS_TURN) : false;
    own_turn |= message->from == parent->place && parent->turns == 0;
    /* In a backoff the sender is no more, and no code may run. */
    if (own_turn && !parent->phase && !message_has(gate, MESSAGE_NESTED)) nest_hook(core, parent, gate);
    gate->number++;
    item_touch(core, parent, &gate->item);
    item_add(core, parent, LIST_GATED, &message->item);
    pressure_apply(core, parent, message);
}

static void ask_hook(struct core *core, struct instance *parent, struct place *place,
                     struct message *message) {
    if (!deliver_admits(core, parent, message)) return;
    buffer_recycle(&core->scratch);
    pack_string(&core->scratch, path_segment(place_path(place)));
    struct message *hook = message_new(MESSAGE_MISSING, NO_BYTES, buffer_bytes(&core->scratch), NO_BYTES);
    struct message *gate = message_bare(MESSAGE_GATE);
    hook->from = place_hold(place);
    gate->from = place_hold(place);
    gate->item.id = tie_id(place, MESSAGE_GATE);
    item_add(core, parent, LIST_TIES, &gate->item);
    deliver_mail(core, parent, hook);
    hold_back(core, parent, gate, message);
}

enum demand demand_create(struct core *core, struct instance *parent, struct place *place,
                          struct message *message) {
    if (parent && instance_is_ending(parent)) return DEMAND_NONE;
    if (parent && instance_trait(parent, TRAIT_MISSING)) {
        if (message->item.extent >= path_depth(place_path(place))) return DEMAND_NONE;
        ask_hook(core, parent, place, message);
        return DEMAND_TAKEN;
    }
    struct version *version = catalog_version(core->options.catalog, path_process(place_path(place)), 0);
    if (!version || !(version->traits & TRAIT_ON_DEMAND) || (parent && parent->phase)) return DEMAND_NONE;
    const struct built_in *built_in = version->built_in;
    if (built_in && built_in->is_reserved && built_in->is_reserved(place_path(place))) return DEMAND_NONE;
    struct message *spawn = message_bare(MESSAGE_SPAWN);
    spawn->item.flags = MESSAGE_ON_DEMAND;
    spawn->to = place_hold(place);
    spawn->to_incarnation = core_random(core);
    spawn->number = version->number;
    spawn->scope = message->scope;
    if (!parent) {
        spawn_top(core, spawn);
        return DEMAND_CREATED;
    }
    struct future *child = future_new(MESSAGE_SPAWN, 0, place_hold(place), NO_BYTES);
    child->item.flags = FUTURE_CHILD;
    child->to_incarnation = spawn->to_incarnation;
    spawn_child(core, parent, child, spawn);
    return DEMAND_CREATED;
}

bool demand_stops(struct core *core, struct instance *parent, struct place *place, struct message *message) {
    struct message *gate = item_find(parent, LIST_TIES, tie_id(place, MESSAGE_GATE));
    if (!gate || (message->from && path_within(place_path(message->from), place_path(place)))) return false;
    switch (message->item.kind) {
    case MESSAGE_CALL:
    case MESSAGE_SEND:
    case MESSAGE_SUBSCRIBE:
    case MESSAGE_CONVERSE: break;
    case MESSAGE_AWAIT:
        if (!place->child) break;
        return false;
    case MESSAGE_WITHDRAW:
        if (!deliver_withdraw_from(core, parent, LIST_GATED, message)) return false;
        message_free(&core->places, message);
        return true;
    case MESSAGE_PROBE:
        if (place->child) return false;
        probe_answer(core, NULL, parent, message);
        return true;
    default: return false;
    }
    const struct task *task = sending_task(parent, message);
    bool from_hook =
        task && task->cause && task->cause->item.kind == MESSAGE_MISSING && task->cause->from == place;
    if (from_hook) message->item.extent = (uint8_t)path_depth(place_path(place));
    if (from_hook || deliver_is_barred(instance_private_size(parent), message)) return false;
    hold_back(core, parent, gate, message);
    return true;
}

void demand_open_gate(struct core *core, struct instance *parent, const struct place *place) {
    struct message *gate = item_find(parent, LIST_TIES, tie_id(place, MESSAGE_GATE));
    if (!gate) return;
    uint64_t left = gate->number;
    EACH_ITEM(struct message, message, parent, LIST_GATED) {
        if (left == 0) break;
        if (!path_within(place_path(message->to), place_path(place))) continue;
        left--;
        item_remove(core, parent, &message->item);
        message->item.extent = (uint8_t)path_depth(place_path(place));
        ring_append(&core->queue, &message->item.link);
    }
    item_drop(core, parent, &gate->item);
}

void demand_begin_hook(struct core *core, struct instance *parent, const struct place *place) {
    struct message *gate = item_find(parent, LIST_TIES, tie_id(place, MESSAGE_GATE));
    if (!gate) return;
    gate->item.flags |= MESSAGE_OK;
    item_touch(core, parent, &gate->item);
}

void demand_on_spawn(struct core *core, struct instance *parent, const struct place *place) {
    const struct message *gate = item_find(parent, LIST_TIES, tie_id(place, MESSAGE_GATE));
    struct message *hook = gate ? queued_hook(parent, gate) : NULL;
    if (!hook) return;
    item_drop(core, parent, &hook->item);
    demand_open_gate(core, parent, place);
}
