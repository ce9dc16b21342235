#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/errands.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"
#include "core/parts/ties.h"
#include "core/parts/timers.h"

void outcome_set(struct core *core, struct instance *instance, enum status status, struct bytes value) {
    struct message *outcome = message_new(MESSAGE_OUTCOME, NO_BYTES, value, NO_BYTES),
                   *old = outcome_of(instance);
    if (old) item_drop(core, instance, &old->item);
    outcome->item.id = ID_OUTCOME;
    outcome->number = status;
    item_add(core, instance, LIST_KEPT, &outcome->item);
}

void outcome_impose(struct core *core, struct instance *instance, enum status status) {
    struct error error;
    enum error_code code = status == STATUS_CANCELLED ? STEMMA_CANCELLED
                           : status == STATUS_LOST    ? STEMMA_LOST
                                                      : STEMMA_TERMINATED;
    error_set(&error, code, "%.*s was %s%s", BYTES_ARGS(instance_path(instance)), status_name(status),
              status == STATUS_LOST ? " in a restart, as it was memory only" : "");
    outcome_set(core, instance, status, post_own_error(core, instance, &error));
}

struct message *outcome_notice(struct core *core, enum status status, struct bytes value) {
    struct buffer *out = &core->scratch;
    bool has_value = value.size && !bytes_equal(value, PACKED_NIL);
    buffer_recycle(out);
    pack_map(out, 1 + has_value);
    pack_text(out, "status");
    pack_text(out, status_name(status));
    if (has_value) pack_text(out, status == STATUS_COMPLETED ? "result" : "error");
    if (has_value) buffer_add(out, value);
    return message_new(MESSAGE_ENDED, NO_BYTES, buffer_bytes(out), NO_BYTES);
}

void outcome_answer(struct core *core, struct instance *instance, const struct message *watcher) {
    const struct message *outcome = outcome_of(instance);
    if (!message_has(watcher, MESSAGE_WATCHES)) {
        post_reply(core, instance, watcher, MESSAGE_OK, NO_BYTES);
        return;
    }
    post_reply(core, instance, watcher, outcome->number == STATUS_COMPLETED ? MESSAGE_OK : 0,
               message_payload(outcome));
}

void outcome_stop_work(struct core *core, struct instance *instance) {
    for (struct task *task; (task = item_first(instance, LIST_TASKS));) {
        struct message *cause = task_drop(core, instance, task);
        if (!cause) continue;
        cause->item.flags |= MESSAGE_CUT_SHORT;
        task_conclude(core, instance, cause, false, NO_BYTES);
    }
    EACH_ITEM(struct future, future, instance, LIST_FUTURES) {
        if (future_has(future, FUTURE_CHILD)) continue;

        future_drop(core, instance, future);
    }
    if (UNLIKELY(EXTRA(instance, fetches))) fetch_abandon(core, instance, false);
    for (struct item *timer; (timer = item_first(instance, LIST_TIMERS));)
        timer_clear(core, instance, timer->id);
}

void outcome_turn_down(struct core *core, struct instance *instance, struct message *message) {
    /* Only a hook that has returned false stops an event. */
    if (message->item.kind == MESSAGE_EVENT) event_pass_on(core, instance, message);
    if (message->to) {
        post_ended(core, instance, message);
    } else {
        message_free(&core->places, message);
    }
}

static void turn_down_all(struct core *core, struct instance *instance, enum list list) {
    EACH_ITEM(struct message, message, instance, list) {
        if (list == LIST_KEPT && message->item.id == ID_OUTCOME) continue;
        item_remove(core, instance, &message->item);
        outcome_turn_down(core, instance, message);
    }
}

static void tell_everyone(struct core *core, struct instance *instance, const struct message *outcome) {
    static const enum list lists[] = {LIST_URGENT, LIST_MAIL,     LIST_KEPT,  LIST_ASIDE,
                                      LIST_GATED,  LIST_DEFERRED, LIST_EVENTS};
    for (size_t i = 0; i < COUNT_OF(lists); i++) turn_down_all(core, instance, lists[i]);
    if (!instance->extras) return;
    pressure_release(core, instance);
    item_drop_all(core, instance, LIST_HELD_BY);
    event_end(core, instance);
    subscription_end_all(core, instance);
    peer_tell_all(core, instance, (enum status)outcome->number, message_payload(outcome));
    for (struct message *watcher; (watcher = item_first(instance, LIST_WATCHERS));) {
        outcome_answer(core, instance, watcher);
        item_drop(core, instance, &watcher->item);
    }
}

static int64_t expiry_ms(const struct core *core, const struct instance *instance) {
    if (!instance_is_durable(instance)) return 0;
    return instance->version->keep_ms == NEVER_MS ? NEVER_MS : core->now_ms + instance->version->keep_ms;
}

/* No parent or caller hears of it, and its record will go. */
static void log_failure(struct core *core, const struct instance *instance, struct bytes error) {
    struct buffer text = {0};
    buffer_add(&text, BYTES("failed: "));
    trouble_explain(error, &text);
    post_notice(core, instance, NOTICE_LOG, LOG_WARN, buffer_bytes(&text), NO_BYTES);
    buffer_free(&text);
}

void outcome_publish(struct core *core, struct instance *instance) {
    const struct message *outcome = outcome_of(instance);
    int64_t expire_ms = expiry_ms(core, instance);
    if (change_is_wanted(core)) change_status(core, instance, (enum status)outcome->number);
    outcome_stop_work(core, instance);
    flow_end(core, instance);
    /* What came too late for a built-in one is for the next at its path, once the parent knows. */
    struct link *late = NULL;
    for (struct item *item;
         instance_has(instance, INSTANCE_BUILT_IN) && (item = item_first(instance, LIST_DEFERRED));) {
        item_remove(core, instance, item);
        ring_append(&late, &item->link);
    }
    bool is_child = instance->parent || path_parent(instance_path(instance)).size;
    if (outcome->number == STATUS_FAILED && !is_child && !item_first(instance, LIST_WATCHERS))
        log_failure(core, instance, message_payload(outcome));
    tell_everyone(core, instance, outcome);
    if (is_child && (outcome->number != STATUS_LOST || instance_has(instance, INSTANCE_PARENT_DURABLE))) {
        struct message *notice =
            message_new(MESSAGE_CHILD_ENDED, NO_BYTES, message_payload(outcome), NO_BYTES);
        notice->number = outcome->number;
        notice->time_ms = expire_ms;
        post_to_parent(core, instance, notice);
    }
    for (struct link *link; (link = ring_shift(&late));) ring_append(&core->queue, link);
    if (UNLIKELY(EXTRA(instance, faults)) && instance_is_durable(instance)) fault_bequeath(core, instance);
    if (expire_ms <= core->now_ms) {
        instance_clear(core, instance);
        if (instance->ledger) ledger_restart(core, instance, false);
        return;
    }
    if (instance_has(instance, INSTANCE_AWAKE))
        journal_snapshot(core, instance); /* Queries need no replay. */
    mind_sleep(core, instance);
    if (instance->suspect) probe_acquit(core, instance);
    instance->presence = PRESENCE_RECORD;
    instance->phase = PHASE_NONE;
    if (instance->now_ms < core->now_ms) instance->now_ms = core->now_ms;
    ledger_touch(core, instance);
    instance->ledger->expire_ms = expire_ms;
    instance->ledger->rewrite = true;
    ledger_age(core, instance);
}
