/* A message goes down its path from the top of its scope, and loads what it passes. */
#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/built_ins.h"
#include "core/parts/deadlock.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"

static bool creates(const struct message *message) {
    enum message_kind kind = message->item.kind;
    if (kind == MESSAGE_BROKER) return message->number;
    if (kind == MESSAGE_SPAWN) return true; /* The parent that is to adopt it. */
    return kind == MESSAGE_CALL || kind == MESSAGE_SEND || kind == MESSAGE_CONVERSE ||
           kind == MESSAGE_SUBSCRIBE;
}

static bool is_live(const struct instance *instance) {
    return instance && instance->presence == PRESENCE_LIVE;
}

/* The store has nothing below what is memory only. */
static bool may_be_stored_below(const struct instance *parent) {
    return !parent || instance_is_durable(parent) || (parent->presence == PRESENCE_ABSENT && parent->ledger);
}

static struct instance *begin_load(struct core *core, struct place *place, size_t scope,
                                   struct instance *parent) {
    struct instance *instance = instance_new(core, place, scope, parent);
    instance->presence = PRESENCE_LOADING;
    ledger_of(instance);
    ledger_age(core, instance);
    pack_array(&core->loads, 2);
    pack_string(&core->loads, place_path(place));
    pack_uint64(&core->loads, scope);
    return instance;
}

/* Where no bridge was ever configured, the name is free for a process of the user's. */
static bool names_unknown_bridge(struct core *core, struct bytes path) {
    struct bytes process = path_process((struct bytes){path.data, path_descend(path, 0)});
    return bytes_equal(process, BYTES(PATH_NEAR_BRIDGE)) &&
           !catalog_version(core->options.catalog, process, 0);
}

/* `above` is the nearest instance on the way, if there is one. */
static void turn_away(struct core *core, const struct instance *above, struct message *message, bool ended) {
    struct bytes path = place_path(message->to);
    const struct built_in *built_in = message->item.kind == MESSAGE_BROKER ? built_in_at(core, path) : NULL;
    if (message->item.kind == MESSAGE_PROBE) {
        probe_answer(core, NULL, NULL, message);
    } else if (above && deliver_is_barred(instance_private_size(above), message)) {
        deliver_bar(core, message);
    } else if (ended || message->to_incarnation) {
        post_ended(core, NULL, message);
    } else if (built_in && built_in->refuse_absent) {
        built_in->refuse_absent(core, message);
    } else if (names_unknown_bridge(core, path)) {
        struct bytes name = path_id((struct bytes){path.data, path_descend(path, 0)});
        post_refusal(core, NULL, message, STEMMA_NOT_FOUND, ERROR_NO_BRIDGE, BYTES_ARGS(name));
    } else {
        post_refusal(core, NULL, message, STEMMA_NOT_FOUND, "there is no instance at %.*s", BYTES_ARGS(path));
    }
}

/* For a place with nothing at it. False if it has taken the message. */
static bool pass_gap(struct core *core, struct instance *parent, struct place *place,
                     struct message *message) {
    bool last = place == message->to, is_root = !parent && path_parent(place_path(place)).size == 0;
    enum message_kind kind = message->item.kind;
    if (is_root && UNLIKELY(built_in_is_mounted(core, place_path(place))))
        return built_in_mount(core, place, message);
    if (kind == MESSAGE_SPAWN && last) {
        spawn_top(core, message);
        return false;
    }
    if (kind == MESSAGE_KEYED || kind == MESSAGE_REMEMBER) {
        key_deliver(core, instance_at(place, message->scope), message);
        return false;
    }
    if (bytes_equal(place_path(place), BYTES(TOTALS_PATH))) {
        flow_deliver_to_totals(core, instance_at(place, message->scope), message);
        return false;
    }
    /* A step that is under way may yet spawn it. */
    if (is_live(parent) &&
        (instance_is_starting(parent) || (instance_has(parent, INSTANCE_TRANSACTING) && creates(message)))) {
        deliver_later(core, parent, message);
        return false;
    }
    /* A memory-only child has just ended, and its parent has yet to hear. */
    bool ended = !is_root && (parent ? place->child != NULL : creates(message));
    /* Or the parent has ended while the message waited for its hook. */
    ended |= parent && !is_live(parent) && message->item.extent >= path_depth(place_path(place));
    bool barred = parent && deliver_is_barred(instance_private_size(parent), message);
    bool pinned = message->to_incarnation && kind != MESSAGE_SPAWN;
    if (creates(message) && !pinned && !ended && !barred && (is_root || is_live(parent))) {
        enum demand demand = demand_create(core, parent, place, message);
        if (demand != DEMAND_NONE) return demand == DEMAND_CREATED;
        ended = parent && instance_is_ending(parent);
    }
    /* A record may be kept for longer than its parent's. */
    if (!last && !creates(message) && instance_at(place, message->scope)) return true;
    turn_away(core, parent, message, ended);
    return false;
}

/* Gives the instance to go on below, or NULL if it has taken the message. */
static struct instance *descend(struct core *core, struct instance *parent, struct place *place,
                                struct message *message) {
    if (core->gates && is_live(parent) && demand_stops(core, parent, place, message)) return NULL;
    /* The parent knows its children. Waiting for the store would let later messages to it go first. */
    if (message->item.kind == MESSAGE_SPAWN && parent && place == message->to) {
        spawn_adopted(core, parent, message);
        return NULL;
    }
    struct instance *instance = instance_at(place, message->scope);
    if (!instance && may_be_stored_below(parent)) instance = begin_load(core, place, message->scope, parent);
    if (instance && instance->presence == PRESENCE_LOADING) {
        message->item.list = LIST_URGENT;
        ring_append(&instance->lists[LIST_URGENT], &message->item.link);
        return NULL;
    }
    if (instance && instance->ledger && instance->ledger->expire_ms <= core->now_ms) {
        instance_clear(core, instance);
        ledger_restart(core, instance, false);
    }
    bool missing = !instance || instance->presence == PRESENCE_ABSENT;
    if (missing && !pass_gap(core, parent, place, message)) return NULL;
    instance = instance_at(place, message->scope);
    if (instance->presence == PRESENCE_FORWARD) {
        message->scope = place->size;
        post_onward(core, message);
        return NULL;
    }
    if (place != message->to) {
        if (!instance_has(instance, INSTANCE_BUILT_IN) || !instance->version->built_in->carry)
            return instance;
        built_in_carry(core, instance, message);
        return NULL;
    }
    (instance->presence == PRESENCE_KEY      ? key_deliver
     : instance->presence == PRESENCE_TOTALS ? flow_deliver_to_totals
                                             : deliver)(core, instance, message);
    return NULL;
}

static void walk(struct core *core, struct message *message) {
    if (message->item.kind == MESSAGE_SPAWN && message_has(message, MESSAGE_OF_CHILD)) {
        spawn_top(core, message);
        return;
    }
    struct bytes path = place_path(message->to);
    struct instance *instance = NULL;
    for (size_t size = message->scope;; size = path_descend(path, size)) {
        struct place *place = size == path.size ? place_hold(message->to)
                                                : place_get(&core->places, (struct bytes){path.data, size});
        instance = descend(core, instance, place, message);
        place_release(&core->places, place);
        if (!instance) return;
    }
}

void route(struct core *core, struct message *message) {
    if (UNLIKELY(message->item.kind >= MESSAGE_CARRY)) {
        (message->item.kind == MESSAGE_CARRY ? move_carry : detective_receive)(core, message);
        return;
    }
    struct instance *instance = instance_at(message->to, message->scope);
    if (LIKELY(is_live(instance) && !core->gates)) {
        deliver(core, instance, message);
    } else {
        walk(core, message);
    }
}
