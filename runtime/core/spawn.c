#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/built_ins.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"

enum { SPAWN_NUMBERS = 3 }; /* In its extra, before the store. */

/* Makes the place ready for something new, whose row replaces whatever is stored. */
static struct instance *occupy(struct core *core, struct place *place, size_t scope,
                               struct instance *parent) {
    struct instance *instance = instance_at(place, scope);
    if (!instance) return instance_new(core, place, scope, parent);
    if (instance->presence == PRESENCE_LOADING) {
        /* What has waited for the store was sent before all that is still to be routed. */
        for (struct link *link; (link = ring_last(instance->lists[LIST_URGENT])); core->queue = link) {
            ring_remove(&instance->lists[LIST_URGENT], link);
            ring_append(&core->queue, link);
        }
        instance->ledger->exists = true;
    }
    instance_clear(core, instance);
    if (parent && !instance->parent) { /* It was lost at start-up, with its parent not loaded. */
        instance->parent = parent;
        parent->residents++;
    }
    return instance;
}

struct bytes spawn_pack_options(struct core *core, uint32_t attempts, int64_t backoff_ms,
                                size_t private_size) {
    buffer_recycle(&core->scratch);
    pack_array(&core->scratch, 3);
    pack_uint32(&core->scratch, attempts);
    pack_int64(&core->scratch, backoff_ms);
    pack_uint64(&core->scratch, private_size);
    return buffer_bytes(&core->scratch);
}

static void read_options(struct core *core, struct instance *instance, const struct message *message) {
    struct record record;
    struct bytes extra = message_extra(message);
    if (!record_read(&record, &extra)) return;
    uint32_t attempts = (uint32_t)record_number(&record);
    int64_t backoff_ms = (int64_t)record_number(&record);
    instance->private_size = (uint16_t)record_number(&record);
    if (attempts == 0) return;
    instance_extras(instance)->attempts = attempts;
    instance->extras->backoff_ms = backoff_ms;
    struct message *input = message_new(MESSAGE_SPAWN, NO_BYTES, message_payload(message), NO_BYTES);
    input->item.id = ID_INPUT;
    item_add(core, instance, LIST_KEPT, &input->item);
}

/* A root's is its process's. A child has its parent's, which tells it if it is placed elsewhere. */
static int store_for(struct core *core, const struct instance *instance, const struct message *message) {
    if (instance->parent) return move_store_of(instance->parent);
    if (!message_has(message, MESSAGE_OF_CHILD))
        return instance->version->store ? move_find_store(core, bytes_of(instance->version->store)) : 0;
    struct record record;
    struct bytes extra = message_extra(message);
    if (!record_read(&record, &extra)) return 0;
    record.next = SPAWN_NUMBERS;
    return move_find_store(core, record_bytes(&record));
}

static struct message *tell_store(struct core *core, const struct instance *parent, struct message *message) {
    struct record record;
    struct bytes extra = message_extra(message);
    struct buffer options = {0};
    if (!record_read(&record, &extra)) record = (struct record){0};
    pack_array(&options, SPAWN_NUMBERS + 1);
    for (int i = 0; i < SPAWN_NUMBERS; i++) pack_uint64(&options, record_number(&record));
    pack_text(&options, move_store_name(core, parent));
    struct message *told = message_copy(message, buffer_bytes(&options));
    message_free(&core->places, message);
    buffer_free(&options);
    return told;
}

static struct instance *create(struct core *core, struct instance *parent, struct version *version,
                               struct message *message) {
    struct instance *instance = occupy(core, message->to, message->scope, parent);
    bool durable = !message_has(message, MESSAGE_MEMORY_ONLY) && !(version->traits & TRAIT_MEMORY_ONLY);
    bool parent_durable =
        parent ? instance_is_durable(parent)
               : message_has(message, MESSAGE_OF_CHILD) && message_has(message, MESSAGE_FROM_DURABLE);
    /* In a cluster the totals outlast any node, so they must hear of a root that is lost. */
    if (UNLIKELY(core->options.roster) && !parent) parent_durable = true;
    instance->presence = PRESENCE_LIVE;
    instance->version = version;
    instance->incarnation = message->to_incarnation ? message->to_incarnation : core_random(core);
    instance->started_ms = instance->now_ms = core->now_ms;
    instance->flags |= INSTANCE_UNSTARTED | (durable ? INSTANCE_DURABLE : 0) |
                       (parent_durable ? INSTANCE_PARENT_DURABLE : 0);
    if (parent) instance->flags |= parent->flags & INSTANCE_SUSPENDED;
    if (change_is_wanted(core)) change_status(core, instance, instance_status(instance));
    core->counts.memory_only += !durable;
    if (durable || parent_durable || instance->ledger)
        ledger_restart(core, instance, durable || parent_durable);
    if (UNLIKELY(core->options.store_count)) move_bind(instance, store_for(core, instance, message));
    read_options(core, instance, message);
    if (message_has(message, MESSAGE_WATCHES)) {
        deliver_watcher(core, instance, message_stub(message));
    } else {
        post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
    }
    bool of_child = message_has(message, MESSAGE_OF_CHILD);
    if (UNLIKELY(version->built_in)) {
        built_in_start(core, instance, message);
    } else {
        message->item.flags = 0;
        item_add(core, instance, LIST_URGENT, &message->item);
    }
    (of_child ? core_hatch : core_ready)(core, instance);
    flow_touch(core, instance);
    return instance;
}

static struct version *version_of(struct core *core, const struct message *message) {
    return catalog_version(core->options.catalog, path_process(place_path(message->to)), message->number);
}

/* NULL, taking the message, if it cannot be spawned. */
static struct version *admit(struct core *core, struct message *message) {
    struct version *version = version_of(core, message);
    struct bytes path = place_path(message->to);
    struct error error;
    bool memory_only = false;
    int rc = version ? built_in_check(version, path, message_payload(message), &memory_only, &error)
                     : catalog_missing(path_process(path), message->number, &error);
    if (rc == 0 && version && version->store && !path_parent(path).size)
        rc = move_check_root(core, version, &error);
    if (memory_only) message->item.flags |= MESSAGE_MEMORY_ONLY;
    if (rc) post_refusal(core, NULL, message, error.code, "%s", error.message);
    return rc ? NULL : version;
}

void spawn_top(struct core *core, struct message *message) {
    struct version *version = admit(core, message);
    if (version) create(core, NULL, version, message);
}

void spawn_adopted(struct core *core, struct instance *parent, struct message *message) {
    if (instance_has(parent, INSTANCE_BUILT_IN) && parent->phase) {
        deliver_later(core, parent, message); /* For the next at its path. */
        return;
    }
    if (parent->presence != PRESENCE_LIVE || message->to->child) {
        post_refusal(core, NULL, message, message->to->child ? STEMMA_EXISTS : STEMMA_ENDED,
                     message->to->child ? "%.*s exists" : "the parent of %.*s has ended",
                     BYTES_ARGS(place_path(message->to)));
        return;
    }
    const struct place *sender = message_sender(message);
    struct bytes private = {parent->place->text, parent->private_size};
    if (private.size && !(sender && path_within(place_path(sender), private))) {
        deliver_bar(core, message);
        return;
    }
    struct version *version = admit(core, message);
    if (!version) return;
    const struct built_in *built_in = version->built_in;
    if (!instance_is_durable(parent) && built_in && built_in->is_reserved &&
        built_in->is_reserved(place_path(message->to)))
        message->item.flags |= MESSAGE_MEMORY_ONLY; /* A connection's own, which promises nothing. */
    if (!instance_is_durable(parent) && !message_has(message, MESSAGE_MEMORY_ONLY)) {
        post_refusal(core, NULL, message, STEMMA_REFUSED,
                     "%.*s is memory only, so nothing below it is durable",
                     BYTES_ARGS(instance_path(parent)));
        return;
    }
    struct future *child = future_new(MESSAGE_SPAWN, 0, place_hold(message->to), NO_BYTES);
    child->item.flags = FUTURE_CHILD;
    if (!message->to_incarnation) message->to_incarnation = core_random(core);
    child->to_incarnation = message->to_incarnation;
    item_add(core, parent, LIST_FUTURES, &child->item);
    spawn_link(parent, child);
    create(core, parent, version, message)->private_size = parent->private_size;
}

void spawn_link(struct instance *parent, struct future *child) {
    child->to->child = child;
    cascade_count(parent, child, 1);
}

/* Apart from the step, whose hash so stays the same. */
static struct message *scatter(struct core *core, struct instance *parent, struct future *child,
                               struct message *message) {
    child->item.flags |= FUTURE_AWAY;
    if (message->extra_size) return message;
    struct message *away =
        message_copy(message, spawn_pack_options(core, 0, 0, instance_private_size(parent)));
    message_free(&core->places, message);
    return away;
}

void spawn_child(struct core *core, struct instance *parent, struct future *child, struct message *message) {
    item_add(core, parent, LIST_FUTURES, &child->item);
    spawn_link(parent, child);
    if (UNLIKELY(core->gates)) demand_on_spawn(core, parent, child->to);
    message->item.flags |= MESSAGE_OF_CHILD | (instance_is_durable(parent) ? 0 : MESSAGE_MEMORY_ONLY);
    post_sign(parent, message);
    if (UNLIKELY(core->options.scatters) && !instance_has(parent, INSTANCE_BUILT_IN))
        message = scatter(core, parent, child, message);
    /* Nothing would be left to end it, were the parent's node to die. */
    if (UNLIKELY(core->options.roster) && !instance_is_durable(parent)) child->item.flags &= ~FUTURE_AWAY;
    if (!future_has(child, FUTURE_AWAY)) {
        message->scope = parent->scope;
        struct instance *instance = create(core, parent, version_of(core, message), message);
        instance->private_size = instance_private_size(parent);
        return;
    }
    struct instance *stub = occupy(core, child->to, parent->scope, parent);
    stub->presence = PRESENCE_FORWARD;
    stub->flags |= parent->flags & INSTANCE_DURABLE;
    if (instance_is_durable(stub) || stub->ledger) ledger_restart(core, stub, instance_is_durable(stub));
    move_bind(stub, move_store_of(parent));
    if (move_store_of(parent)) message = tell_store(core, parent, message);
    message->scope = child->to->size;
    post_onward(core, message);
}

void spawn_started(struct core *core, struct instance *instance) {
    for (struct item *item; (item = item_first(instance, LIST_DEFERRED));) {
        item_remove(core, instance, item);
        ring_append(&core->queue, &item->link);
    }
}

/* Only the child's own scope knows when its record expires, so the stub in its parent's is told. */
static void retire_stub(struct core *core, struct instance *parent, const struct message *notice) {
    struct instance *stub = instance_at(notice->from, parent->scope);
    if (instance_is_durable(parent)) stub = occupy(core, notice->from, parent->scope, parent);
    if (notice->time_ms > core->now_ms) {
        stub->presence = PRESENCE_FORWARD;
        stub->flags |= INSTANCE_DURABLE;
    } else {
        instance_clear(core, stub);
    }
    if (instance_is_durable(parent)) {
        ledger_restart(core, stub, true);
        move_bind(stub, move_store_of(parent));
        stub->ledger->expire_ms = notice->time_ms;
    }
    instance_vacate(core, stub);
}

void spawn_on_child_ended(struct core *core, struct instance *parent, struct message *message) {
    struct future *child = message->from->child;
    if (!child || child->to_incarnation != message->from_incarnation) {
        message_free(&core->places, message);
        return;
    }
    enum status status = (enum status)message->number;
    child->to->child = NULL;
    cascade_count(parent, child, -1);
    child->item.flags &= ~(FUTURE_CHILD | FUTURE_DOOMED | FUTURE_CONDEMNED);
    if (future_has(child, FUTURE_AWAY)) retire_stub(core, parent, message);
    core_ready(core, parent);
    if (instance_trait(parent, TRAIT_ENDED) && parent->phase != PHASE_TERMINATING) {
        struct message *notice = outcome_notice(core, status, message_payload(message));
        notice->item.flags |= MESSAGE_OF_CHILD;
        notice->from = place_hold(message->from);
        deliver_mail(core, parent, notice);
    }
    if (status == STATUS_FAILED && future_has(child, FUTURE_ESCALATES))
        ending_begin(core, parent, STATUS_FAILED, message_payload(message));
    message->item.kind = MESSAGE_REPLY;
    message->item.flags = status == STATUS_COMPLETED ? MESSAGE_OK : 0;
    message->ref = child->item.id;
    future_arrive(core, parent, child, message);
}
