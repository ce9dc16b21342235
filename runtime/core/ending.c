/* An ending goes through its phases in the order of enum phase, and round again while its undos leave
 * children or tasks behind. */
#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"
#include "core/parts/ties.h"
#include "core/parts/timers.h"

static void enter(struct core *core, struct instance *instance, enum phase phase) {
    instance->phase = (uint8_t)phase;
    flow_touch(core, instance);
    ledger_note(core, instance);
    if (instance_has(instance, INSTANCE_TANGLED)) probe_doubt(core, instance);
}

bool ending_takes(const struct instance *instance, const struct message *message) {
    enum message_kind kind = message->item.kind;
    if (instance->phase >= PHASE_TERMINATING) return instance->phase == PHASE_BACKOFF;
    if (kind == MESSAGE_REPLY || (kind >= MESSAGE_WAKE && kind <= MESSAGE_UNDO)) return true;
    if (kind == MESSAGE_MISSING || kind == MESSAGE_REFETCH) return kind == MESSAGE_REFETCH;
    /* An undo may call its own instance, which would otherwise wait for that undo. */
    return instance_is_above(instance, message->from) ||
           ((kind == MESSAGE_CALL || kind == MESSAGE_CONVERSE) && message->from == instance->place);
}

static void close_mail(struct core *core, struct instance *instance, enum list list) {
    EACH_ITEM(struct message, message, instance, list) {
        enum message_kind kind = message->item.kind;
        if (kind == MESSAGE_MISSING) demand_open_gate(core, instance, message->from);
        if (kind == MESSAGE_SPAWN || kind == MESSAGE_RUN || kind == MESSAGE_RESTART ||
            kind == MESSAGE_MISSING) {
            item_drop(core, instance, &message->item);
        } else if (!ending_takes(instance, message)) {
            item_move(core, instance, LIST_ASIDE, &message->item);
        }
    }
}

static void close_down(struct core *core, struct instance *instance, enum phase phase) {
    enter(core, instance, phase);
    instance->flags &= ~(INSTANCE_UNSTARTED | INSTANCE_SUSPENDED);
    close_mail(core, instance, LIST_URGENT);
    close_mail(core, instance, LIST_MAIL);
    if (!instance_has(instance, INSTANCE_RESTARTING)) close_mail(core, instance, LIST_EVENTS);
    spawn_started(core, instance);
    core_ready(core, instance);
}

static void begin(struct core *core, struct instance *instance) {
    if (instance->phase == PHASE_BACKOFF) outcome_stop_work(core, instance);
    close_down(core, instance, PHASE_SHIELDS);
    /* With nothing to wait for, its outcome follows at once. */
    if (change_is_wanted(core) && instance_status(instance) == STATUS_ENDING &&
        !instance_has(instance, INSTANCE_RESTARTING) && (instance->children || instance->lists[LIST_TASKS]))
        change_status(core, instance, STATUS_ENDING);
    if (!EXTRA(instance, unwinding)) trouble_unstall(core, instance); /* The step that stalled is given up. */
    /* What a shield waits for may be suspended below. */
    if (EXTRA(instance, shields)) cascade_all(core, instance, MESSAGE_RESUME, MESSAGE_KEEP_STALL);
}

void ending_begin(struct core *core, struct instance *instance, enum status status, struct bytes value) {
    if (instance->phase) return;
    outcome_set(core, instance, status, value);
    if (status == STATUS_FAILED && EXTRA(instance, attempts)) {
        instance->extras->attempts--;
        instance->flags |= INSTANCE_RESTARTING;
    }
    begin(core, instance);
}

void ending_cancel(struct core *core, struct instance *instance) {
    if (instance_is_ending(instance) && !instance_has(instance, INSTANCE_RESTARTING)) return;
    outcome_impose(core, instance, STATUS_CANCELLED);
    instance->flags &= ~(INSTANCE_RESTARTING | INSTANCE_SUSPENDED);
    if (!instance_is_ending(instance)) begin(core, instance);
    core_ready(core, instance);
}

void ending_terminate(struct core *core, struct instance *instance) {
    if (instance->phase == PHASE_TERMINATING) return;
    outcome_impose(core, instance, STATUS_TERMINATED);
    instance->flags &= ~INSTANCE_RESTARTING;
    outcome_stop_work(core, instance);
    close_down(core, instance, PHASE_TERMINATING);
    trouble_unstall(core, instance);
    cascade_begin_ending(core, instance);
}

static bool is_untouched(const struct task *task) {
    return !task_has(task, TASK_CANCELLED | TASK_UNDOING | TASK_SHIELDED);
}

/* A frozen task hears nothing of its children's end, and lets their last messages past it. */
static void freeze_tasks(struct core *core, struct instance *instance) {
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        if (!is_untouched(task)) continue;
        task_stop_waiting(core, instance, task);
        task_change(core, instance, task, task->item.flags & ~TASK_HOLDS_TURN, WAIT_ENDING);
        if (!task->cause) continue;
        if (task->cause->item.kind == MESSAGE_MISSING) demand_open_gate(core, instance, task->cause->from);
        if (task->cause->from != instance->place) probe_put_off(core, instance, task->cause);
    }
}

static void cancel_tasks(struct core *core, struct instance *instance) {
    if (!instance->lists[LIST_TASKS]) return;
    struct error error;
    error_set(&error, STEMMA_CANCELLED, "%.*s is ending", BYTES_ARGS(instance_path(instance)));
    buffer_recycle(&core->scratch);
    error_pack(&core->scratch, &error, 0);
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        if (!is_untouched(task)) continue;
        task_change(core, instance, task, task->item.flags | TASK_CANCELLED, task->mode);
        task_raise(core, instance, task, buffer_bytes(&core->scratch));
    }
}

static void undo_run(struct core *core, struct instance *instance) {
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        if (task->cause || task->mode != WAIT_ENDING) continue;
        if (outcome_of(instance)->number == STATUS_COMPLETED) {
            task_drop(core, instance, task);
        } else {
            task_unwind(core, instance, task);
        }
    }
}

static void back_off(struct core *core, struct instance *instance) {
    flow_before_back_off(core, instance);
    enter(core, instance, PHASE_BACKOFF);
    outcome_stop_work(core, instance);
    item_drop(core, instance, &outcome_of(instance)->item);
    EACH_ITEM(struct message, message, instance, LIST_ASIDE) {
        if (!message_has(message, MESSAGE_CUT_SHORT)) {
            item_move(core, instance, LIST_MAIL, &message->item);
            continue;
        }
        item_remove(core, instance, &message->item);
        outcome_turn_down(core, instance, message);
    }
    EACH_ITEM(struct message, tie, instance, LIST_TIES)
    if (tie->item.kind == MESSAGE_SUBSCRIBE) subscription_give_back(core, instance, tie->from, NULL);
    subscription_end_all(core, instance);
    struct message *timer = message_bare(MESSAGE_RESTART);
    timer->time_ms = core->now_ms + EXTRA(instance, backoff_ms);
    timer_add(core, instance, timer);
}

void ending_restart(struct core *core, struct instance *instance) {
    const struct message *input = item_find(instance, LIST_KEPT, ID_INPUT);
    mind_sleep(core, instance);
    flow_report(core, instance, NO_BYTES);
    if (instance_is_durable(instance)) journal_snapshot(core, instance);
    instance->flags = (instance->flags | INSTANCE_UNSTARTED) & ~(INSTANCE_INITIALISED | INSTANCE_RESTARTING);
    enter(core, instance, PHASE_NONE);
    item_add(core, instance, LIST_URGENT, &message_copy(input, NO_BYTES)->item);
}

bool ending_can_advance(const struct instance *instance) {
    if (instance_has(instance,
                     INSTANCE_STALLED | INSTANCE_SUSPENDED | INSTANCE_TRANSACTING | INSTANCE_LINGERS))
        return false;
    if (instance_has(instance, INSTANCE_CASCADING)) return true;
    switch (instance->phase) {
    case PHASE_SHIELDS: return !EXTRA(instance, shields);
    case PHASE_CHILDREN: return !EXTRA(instance, doomed) && !turn_has_step(instance);
    case PHASE_TASKS:
    case PHASE_UNDOS: return !EXTRA(instance, unwinding) && !turn_has_step(instance);
    case PHASE_TERMINATING: return instance->children == 0;
    default: return false;
    }
}

void ending_advance(struct core *core, struct instance *instance) {
    while (instance->presence == PRESENCE_LIVE && ending_can_advance(instance)) {
        if (instance_has(instance, INSTANCE_CASCADING)) {
            cascade_go_on(core, instance);
            return;
        }
        enum phase phase = instance->phase;
        bool bare = !instance->children && !instance->lists[LIST_TASKS] && !turn_has_step(instance);
        if (bare || phase == PHASE_TERMINATING) {
            (instance_has(instance, INSTANCE_RESTARTING) ? back_off : outcome_publish)(core, instance);
            return;
        }
        enter(core, instance, phase == PHASE_UNDOS ? PHASE_SHIELDS : phase + 1);
        if (phase == PHASE_SHIELDS) freeze_tasks(core, instance);
        if (phase == PHASE_SHIELDS) cascade_begin_ending(core, instance);
        if (phase == PHASE_CHILDREN) cancel_tasks(core, instance);
        if (phase == PHASE_TASKS) undo_run(core, instance);
    }
}
