#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"

void flow_enqueue(struct core *core, struct instance *instance, enum pace pace) {
    if (instance->stale.next && (pace == PACE_OWN || instance_has(instance, INSTANCE_RELAYS))) return;
    flow_forget(core, instance);
    if (pace == PACE_RELAY) instance->flags |= INSTANCE_RELAYS;
    ring_append(&core->sweeps[pace].instances, &instance->stale);
    core->sweeps[pace].count++;
}

void flow_forget(struct core *core, struct instance *instance) {
    if (!instance->stale.next) return;
    struct sweep *sweep = &core->sweeps[instance_has(instance, INSTANCE_RELAYS) ? PACE_RELAY : PACE_OWN];
    ring_remove(&sweep->instances, &instance->stale);
    if (--sweep->count < sweep->left) sweep->left = sweep->count;
    instance->flags &= ~INSTANCE_RELAYS;
}

void flow_post_up(struct core *core, struct instance *instance, struct message *message) {
    if (instance->parent || path_parent(instance_path(instance)).size) {
        post_to_parent(core, instance, message);
        return;
    }
    message->to = place_get(&core->places, BYTES(TOTALS_PATH));
    post(core, instance, message);
}

static void keep(struct core *core, struct instance *instance, uint64_t id, struct bytes payload,
                 uint8_t marks) {
    struct message *kept = item_find(instance, LIST_KEPT, id);
    if (kept && kept->payload_size == payload.size) {
        memcpy(kept->bytes, payload.data, payload.size);
        item_touch(core, instance, &kept->item);
        return;
    }
    if (kept) item_drop(core, instance, &kept->item);
    if (payload.size == 0) return;
    kept = message_new(MESSAGE_ROLLUP, NO_BYTES, payload, NO_BYTES);
    kept->item.id = id;
    kept->item.marks = marks;
    item_add(core, instance, LIST_KEPT, &kept->item);
}

void flow_report(struct core *core, struct instance *instance, struct bytes values) {
    keep(core, instance, ID_REPORT, values, 0);
    flow_touch(core, instance);
}

static void add_parsed(struct rollup *rollup, struct bytes packed,
                       int (*add)(struct rollup *, const msgpack_object *, struct error *)) {
    struct tree tree;
    struct error unused; /* The step that made it has checked it. */
    if (tree_parse(&tree, packed, 1, &unused)) return;
    add(rollup, &tree.root, &unused);
    tree_free(&tree);
}

void flow_count(struct core *core, struct instance *instance, const struct message *count) {
    rollup_empty(&core->rollup);
    add_parsed(&core->rollup, message_payload(count), summary_add_counts);
    rollup_settle(&core->rollup);
    tally_apply(core, instance, &core->rollup, false);
    flow_touch(core, instance);
}

static void keep_only_counts(struct rollup *rollup) {
    rollup_drop_group(rollup, GROUP_VALUES);
    rollup_drop_group(rollup, GROUP_INSTANCES);
}

void flow_receive(struct core *core, struct instance *instance, struct message *message) {
    rollup_empty(&core->rollup);
    rollup_add_packed(&core->rollup, message_payload(message), 1);
    rollup_settle(&core->rollup);
    if (message_has(message, MESSAGE_OF_LOST)) keep_only_counts(&core->rollup);
    bool fleeting = instance->presence == PRESENCE_TOTALS && !core->options.roster &&
                    !message_has(message, MESSAGE_FROM_DURABLE);
    tally_apply(core, instance, &core->rollup, fleeting);
    flow_enqueue(core, instance, PACE_RELAY);
    message_free(&core->places, message);
}

/* Into core->rollup. */
static void gather(struct core *core, struct instance *instance, bool alive) {
    struct rollup *rollup = &core->rollup;
    const struct message *report = alive ? item_find(instance, LIST_KEPT, ID_REPORT) : NULL;
    rollup_empty(rollup);
    tally_project(instance, rollup);
    if (report) add_parsed(rollup, message_payload(report), summary_add_values);
    if (alive)
        rollup_add_instance(rollup, instance->version->process->name, instance->version->number,
                            instance_status(instance), 1);
    rollup_settle(rollup);
    rollup_collapse(rollup);
}

void flow_summarise(struct core *core, struct instance *instance, struct buffer *out) {
    gather(core, instance, instance->presence == PRESENCE_LIVE);
    summary_pack(&core->rollup, out);
}

/* False, having added nothing, if the hook has left the summary as it is. */
static bool read_verdict(struct core *core, struct instance *instance, struct bytes value,
                         struct rollup *rollup) {
    struct tree tree;
    struct error error;
    if (value.size == 0 || tree_parse(&tree, value, LIMITS_MAX_LEVELS, &error)) return false;
    int rc = 0;
    if (tree.root.type != MSGPACK_OBJECT_MAP && !bytes_equal(value, PACKED_FALSE))
        rc = error_set(&error, STEMMA_BAD_VALUE, "it must return a summary, or false");
    if (rc == 0) rc = summary_add_values(rollup, tree_get(&tree.root, "values"), &error);
    if (rc == 0) rc = summary_add_counts(rollup, tree_get(&tree.root, "counts"), &error);
    tree_free(&tree);
    if (rc == 0) return true;
    error_prefix(&error, "when:summary");
    post_notice(core, instance, NOTICE_LOG, LOG_ERROR, bytes_of(error.message), NO_BYTES);
    return false;
}

/* Most instances have sent up nothing but themselves, and remember that in their flags. */
static unsigned told_status(const struct instance *instance) {
    return (instance->flags & INSTANCE_TOLD) / INSTANCE_TOLD_UNIT;
}

static void add_sent(struct instance *instance, struct rollup *rollup, int sign) {
    const struct message *sent = item_find(instance, LIST_KEPT, ID_SENT);
    if (sent) rollup_add_packed(rollup, message_payload(sent), sign);
    if (told_status(instance))
        rollup_add_instance(rollup, instance->version->process->name, instance->version->number,
                            told_status(instance) - 1, sign);
}

/* False if the hook raises, which is logged, or leaves the summary as it is. */
static bool ask_hook(struct core *core, struct instance *instance, struct rollup *verdict) {
    struct buffer summary = {0};
    struct bytes value;
    summary_pack(&core->rollup, &summary);
    bool has_spoken = query_summary(core, instance, buffer_bytes(&summary), &value) &&
                      read_verdict(core, instance, value, verdict);
    buffer_free(&summary);
    return has_spoken;
}

/* Between a failure and the next `init` the hook has no state to go by. No counts are added meanwhile. */
static void recall_verdict(struct instance *instance, struct rollup *verdict) {
    add_sent(instance, verdict, 1);
    rollup_settle(verdict);
    rollup_drop_group(verdict, GROUP_INSTANCES);
    if (!instance_has(instance, INSTANCE_INITIALISED)) rollup_drop_group(verdict, GROUP_VALUES);
}

static void apply_hook(struct core *core, struct instance *instance) {
    if (!instance_trait(instance, TRAIT_SUMMARY)) return;
    struct rollup verdict = {0};
    const struct message *outcome = outcome_of(instance); /* `init` itself may have finished it. */
    bool has_state = instance_has_state(instance) || (outcome && outcome->number == STATUS_COMPLETED);
    if (!has_state) recall_verdict(instance, &verdict);
    if (!has_state || ask_hook(core, instance, &verdict)) {
        rollup_drop_group(&core->rollup, GROUP_VALUES);
        rollup_drop_group(&core->rollup, GROUP_COUNTS);
        rollup_settle(&verdict);
        for (size_t i = 0; i < rollup_count(&verdict); i++)
            rollup_add(&core->rollup, rollup_entries(&verdict)[i].key, rollup_entries(&verdict)[i].amount);
        rollup_settle(&core->rollup);
    }
    rollup_free(&verdict);
}

/* A durable parent must get it back, should this instance be lost. */
static void remember_sent(struct core *core, struct instance *instance, struct bytes sent, unsigned told) {
    bool owed = instance_has(instance, INSTANCE_PARENT_DURABLE);
    keep(core, instance, ID_SENT, sent, owed ? ITEM_OWED : 0);
    instance->flags = (instance->flags & ~INSTANCE_TOLD) | told * INSTANCE_TOLD_UNIT;
    if (owed) ledger_touch(core, instance);
}

/* Sends what core->rollup has more than was sent before. False if that is nothing. */
static bool send_change(struct core *core, struct instance *instance) {
    add_sent(instance, &core->rollup, -1);
    rollup_settle(&core->rollup);
    if (rollup_count(&core->rollup) == 0) return false;
    buffer_recycle(&core->scratch);
    rollup_pack(&core->rollup, &core->scratch);
    flow_post_up(core, instance,
                 message_new(MESSAGE_ROLLUP, NO_BYTES, buffer_bytes(&core->scratch), NO_BYTES));
    return true;
}

static void send_up(struct core *core, struct instance *instance) {
    flow_forget(core, instance);
    event_schedule_summaries(core, instance);
    if (instance->ledger && instance->ledger->stored_stale) ledger_note(core, instance);
    if (instance->presence != PRESENCE_LIVE) return;
    gather(core, instance, true);
    apply_hook(core, instance);
    bool alone = rollup_count(&core->rollup) == 1 && rollup_entries(&core->rollup)->amount == 1;
    struct buffer sent = {0};
    if (!alone) rollup_pack(&core->rollup, &sent);
    if (send_change(core, instance)) {
        remember_sent(core, instance, buffer_bytes(&sent), alone ? instance_status(instance) + 1 : 0);
        ledger_note(core, instance);
    }
    buffer_free(&sent);
}

void flow_sweep_one(struct core *core) {
    struct sweep *sweep = &core->sweeps[core->sweeps[PACE_OWN].left ? PACE_OWN : PACE_RELAY];
    sweep->left--;
    send_up(core, CONTAINER_OF(sweep->instances, struct instance, stale));
}

void flow_before_seal(struct core *core, struct instance *instance) {
    bool is_plain = instance->presence == PRESENCE_LIVE && !instance_list(instance, LIST_TALLY) &&
                    !instance_trait(instance, TRAIT_SUMMARY);
    bool is_new = !told_status(instance) && !item_find(instance, LIST_KEPT, ID_SENT);
    if (is_plain && is_new && instance_is_durable(instance)) send_up(core, instance);
}

void flow_before_back_off(struct core *core, struct instance *instance) {
    if (instance_trait(instance, TRAIT_SUMMARY)) send_up(core, instance);
}

void flow_before_upgrade(struct core *core, struct instance *instance) {
    flow_touch(core, instance);
    if (!told_status(instance)) return;
    rollup_empty(&core->rollup);
    add_sent(instance, &core->rollup, 1);
    rollup_settle(&core->rollup);
    buffer_recycle(&core->scratch);
    rollup_pack(&core->rollup, &core->scratch);
    remember_sent(core, instance, buffer_bytes(&core->scratch), 0);
}

void flow_end(struct core *core, struct instance *instance) {
    bool lost = outcome_of(instance)->number == STATUS_LOST,
         has_hook = instance_trait(instance, TRAIT_SUMMARY);
    flow_forget(core, instance);
    if (!told_status(instance) && !instance_list(instance, LIST_TALLY) &&
        !item_find(instance, LIST_KEPT, ID_SENT) && !has_hook)
        return;
    /* Whatever was above it has lost what it had sent, too. */
    if (lost && !instance_has(instance, INSTANCE_PARENT_DURABLE)) return;
    gather(core, instance, false);
    if (lost) add_sent(instance, &core->rollup, 1); /* Its tally went with it. */
    if (!lost) apply_hook(core, instance);
    keep_only_counts(&core->rollup);
    send_change(core, instance);
}

void flow_deliver_to_totals(struct core *core, struct instance *totals, struct message *message) {
    if (totals->presence == PRESENCE_ABSENT) {
        totals->presence = PRESENCE_TOTALS;
        totals->flags |= INSTANCE_DURABLE;
        ledger_restart(core, totals, false);
    }
    switch (message->item.kind) {
    case MESSAGE_ROLLUP: flow_receive(core, totals, message); break;
    case MESSAGE_SUMMARY: describe(core, totals, message); break;
    case MESSAGE_EVENT: event_deliver(core, totals, message); break;
    case MESSAGE_OBSERVE:
    case MESSAGE_UNOBSERVE: event_deliver_observer(core, totals, message); break;
    case MESSAGE_PROBE: probe_answer(core, NULL, NULL, message); break;
    default: message_free(&core->places, message);
    }
}
