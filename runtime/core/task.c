#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/ties.h"
#include "core/parts/timers.h"

void task_count(struct instance *instance, const struct task *task, int change) {
    uint32_t flags = task->item.flags;
    if (flags & TASK_HOLDS_TURN) instance->turns += change;
    if (task->mode == WAIT_CONDITION) instance_extras(instance)->conditions += change;
    if (LIKELY(!(flags & (TASK_SHIELDED | TASK_CANCELLED | TASK_UNDOING))) || task->mode == WAIT_ENDING)
        return;
    /* An undo cannot be cancelled, so neither can the children that it may be waiting for. */
    if (flags & TASK_UNDOING ? task->mode != WAIT_UNWIND : flags & TASK_SHIELDED)
        instance_extras(instance)->shields += change;
    if (flags & (TASK_CANCELLED | TASK_UNDOING)) instance_extras(instance)->unwinding += change;
}

void task_change(struct core *core, struct instance *instance, struct task *task, uint32_t flags,
                 enum wait_mode mode) {
    task_count(instance, task, -1);
    task->item.flags = flags;
    task->mode = mode;
    task_count(instance, task, 1);
    item_touch(core, instance, &task->item);
}

struct future *task_next_future(struct instance *instance, uint64_t wait, struct future *after) {
    struct future *future = after ? item_before(instance, &after->item) : item_last(instance, LIST_FUTURES);
    while (future && future->wait != wait) future = item_before(instance, &future->item);
    return future;
}

/* Nothing can await these again, so they would only pile up on the instances that they watch. */
static void withdraw_awaits(struct core *core, struct instance *instance, uint64_t wait, uint32_t left) {
    for (struct future *future = task_next_future(instance, wait, NULL), *next; future; future = next) {
        next = --left ? task_next_future(instance, wait, future) : NULL;
        if (future->item.kind == MESSAGE_AWAIT) future_drop(core, instance, future);
    }
}

static void clear_timeout(struct core *core, struct instance *instance, struct task *task) {
    if (task->timer) timer_clear(core, instance, task->timer);
    task->timer = 0;
}

void task_stop_waiting(struct core *core, struct instance *instance, struct task *task) {
    clear_timeout(core, instance, task);
    if (task_has(task, TASK_AWAITS) && task->awaited)
        withdraw_awaits(core, instance, task->wait, task->awaited);
    task->item.flags &= ~(TASK_AWAITS | TASK_OUTWARD | TASK_SHARES | TASK_REPORTED);
    task->wait = task->awaited = 0;
}

void task_enqueue(struct core *core, struct instance *instance, const struct task *task,
                  struct message *message) {
    bool urgent = task && task_has(task, TASK_HOLDS_TURN);
    item_add(core, instance, urgent ? LIST_URGENT : LIST_MAIL, &message->item);
    if (urgent || instance->turns == 0) core_ready(core, instance);
}

static struct message *new_signal(const struct task *task, enum message_kind kind, struct bytes payload) {
    struct message *message = message_new(kind, NO_BYTES, payload, NO_BYTES);
    message->ref = task->item.id;
    message->number = task->wait;
    return message;
}

void task_signal(struct core *core, struct instance *instance, const struct task *task,
                 enum message_kind kind, struct bytes payload) {
    task_enqueue(core, instance, task, new_signal(task, kind, payload));
}

/* A task that has taken the turn would otherwise wait for replies that wait for it. */
static void promote_replies(struct core *core, struct instance *instance, const struct task *task) {
    EACH_ITEM(struct message, message, instance, LIST_MAIL) {
        if (message->item.kind != MESSAGE_REPLY) continue;
        struct future *future = item_find(instance, LIST_FUTURES, message->ref);
        if (!future || (future->task != task->item.id && !future_has(future, FUTURE_SHARED))) continue;
        future->item.flags &= ~FUTURE_QUEUED;
        item_move(core, instance, LIST_URGENT, &message->item);
    }
}

/* Gives the flags that waiting for it adds to the task. */
static uint32_t enlist(struct core *core, struct instance *instance, struct task *task,
                       struct future *future) {
    if (UNLIKELY(future->task != task->item.id) && item_find(instance, LIST_TASKS, future->task)) {
        future->item.flags |= FUTURE_SHARED;
        return TASK_SHARES;
    }
    task->awaited += future->wait != task->wait;
    future->task = task->item.id;
    future->wait = task->wait;
    item_touch(core, instance, &future->item);
    enum message_kind kind = future->item.kind;
    bool outward = !future_has(future, FUTURE_CHILD | FUTURE_TIMED | FUTURE_ARRIVED) &&
                   !future_is_prompt(future) && !instance_is_above(instance, future->to);
    return (outward ? TASK_OUTWARD : 0) | (kind == MESSAGE_AWAIT ? TASK_AWAITS : 0);
}

static void begin_wait(struct core *core, struct instance *instance, struct task *task, uint32_t flags,
                       enum wait_mode mode, bool replies_queued) {
    if (task->cause && mode != WAIT_CONDITION) flags |= TASK_HOLDS_TURN;
    task->since_ms = core->now_ms;
    task_change(core, instance, task, flags, mode);
    if (UNLIKELY(replies_queued) && task_has(task, TASK_HOLDS_TURN)) promote_replies(core, instance, task);
    bool may_cycle = (flags & TASK_OUTWARD) || (instance_has(instance, INSTANCE_TANGLED) && task->awaited);
    if (may_cycle && !instance->suspect) probe_suspect(core, instance);
}

void task_wait(struct core *core, struct instance *instance, struct task *task, const struct step *step) {
    uint64_t old_wait = task->wait;
    uint32_t left_over = task_has(task, TASK_AWAITS) && !step->extends ? task->awaited : 0;
    uint32_t flags = task->item.flags & ~(TASK_HOLDS_TURN | TASK_SHIELDED | TASK_REPORTED);
    clear_timeout(core, instance, task);
    if (!step->extends) {
        flags &= ~(TASK_AWAITS | TASK_OUTWARD | TASK_SHARES);
        task->wait = instance_serial(instance);
        task->awaited = 0;
    }
    bool queued = false;
    for (size_t at = 0; at < core->awaited.size; at += sizeof(uint64_t)) {
        uint64_t id;
        memcpy(&id, core->awaited.data + at, sizeof id);
        struct future *future = item_find(instance, LIST_FUTURES, id);
        if (!future) continue;
        left_over -= left_over && future->wait == old_wait;
        queued |= future_has(future, FUTURE_QUEUED);
        flags |= enlist(core, instance, task, future);
    }
    if (UNLIKELY(left_over)) withdraw_awaits(core, instance, old_wait, left_over);
    begin_wait(core, instance, task, flags | (step->shielded ? TASK_SHIELDED : 0), step->mode, queued);

    if (step->mode == WAIT_CONDITION)
        instance->flags |=
            instance_has(instance, INSTANCE_TEST_NEWEST) ? INSTANCE_RETEST : INSTANCE_TEST_NEWEST;
    if (step->mode <= WAIT_SETTLE && !task->awaited && !(flags & TASK_SHARES)) {
        task_signal(core, instance, task, MESSAGE_WAKE, NO_BYTES);
    } else if (step->wait_until_ms <= step->in.now_ms) {
        task_signal(core, instance, task, MESSAGE_TIMEOUT, NO_BYTES);
    } else if (step->wait_until_ms != NEVER_MS) {
        struct message *timer = new_signal(task, MESSAGE_TIMEOUT, NO_BYTES);
        timer->time_ms = step->wait_until_ms;
        timer_add(core, instance, timer);
        task->timer = timer->item.id;
    }
}

static void signal_afresh(struct core *core, struct instance *instance, struct task *task, uint32_t flags,
                          enum message_kind kind, struct bytes payload) {
    task_stop_waiting(core, instance, task);
    task->wait = instance_serial(instance);
    task_change(core, instance, task, task->item.flags | flags, WAIT_NONE);
    task_signal(core, instance, task, kind, payload);
}

void task_raise(struct core *core, struct instance *instance, struct task *task, struct bytes error) {
    signal_afresh(core, instance, task, 0, MESSAGE_RAISE, error);
}

void task_unwind(struct core *core, struct instance *instance, struct task *task) {
    uint32_t flags = (task->item.flags | TASK_UNDOING) & ~TASK_SHIELDED;
    bool queued = false;
    task->wait = instance_serial(instance);
    EACH_ITEM(struct future, future, instance, LIST_FUTURES) {
        if (!(flags & TASK_CONDITIONAL)) break;
        if (future->task != task->item.id || !future_has(future, FUTURE_UNDOABLE)) continue;
        if (future->item.kind == MESSAGE_SPAWN && !future_has(future, FUTURE_ARRIVED))
            post_to(core, instance, future->to, future->to_incarnation, message_bare(MESSAGE_CANCEL));
        queued |= future_has(future, FUTURE_QUEUED);
        flags |= enlist(core, instance, task, future);
    }
    begin_wait(core, instance, task, flags, WAIT_UNWIND, queued);
    if (!task->awaited) task_next_undo(core, instance, task);
}

void task_next_undo(struct core *core, struct instance *instance, struct task *task) {
    if (task->undos) {
        signal_afresh(core, instance, task, task->cause ? TASK_HOLDS_TURN : 0, MESSAGE_UNDO, NO_BYTES);
        return;
    }
    struct message *cause = task_drop(core, instance, task);
    if (cause) task_conclude(core, instance, cause, false, message_extra(cause));
}

static void forget_roots(struct core *core, struct instance *instance, const struct task *task) {
    struct future *future = item_last(instance, LIST_FUTURES);
    for (uint32_t left = task->roots; left && future;) {
        struct future *earlier = item_before(instance, &future->item);
        if (future->task == task->item.id && future_is_of_root(future)) {
            future_drop(core, instance, future);
            left--;
        }
        future = earlier;
    }
}

struct message *task_drop(struct core *core, struct instance *instance, struct task *task) {
    struct message *cause = task->cause;
    task_stop_waiting(core, instance, task);
    if (task->roots && instance_is_durable(instance)) forget_roots(core, instance, task);
    task_count(instance, task, -1);
    if (task->fiber) core->options.behaviour->drop_fiber(core->machine, task->fiber);
    if (cause) item_remove(core, instance, &cause->item);
    item_drop(core, instance, &task->item);
    return cause;
}

void task_conclude(struct core *core, struct instance *instance, struct message *cause, bool ok,
                   struct bytes value) {
    enum message_kind kind = cause->item.kind;
    if (kind == MESSAGE_MISSING) demand_open_gate(core, instance, cause->from);
    if (UNLIKELY(message_has(cause, MESSAGE_CUT_SHORT))) {
        item_add(core, instance, LIST_ASIDE, &cause->item);
        probe_put_off(core, instance, cause);
        return;
    }
    if (kind == MESSAGE_CALL) {
        post_reply(core, instance, cause, ok ? MESSAGE_OK : 0, value);
    } else if (kind == MESSAGE_CONVERSE) {
        peer_answer(core, instance, cause, ok, value);
    } else if (kind == MESSAGE_EVENT) {
        if (!ok || !bytes_equal(value, PACKED_FALSE)) event_pass_on(core, instance, cause);
        cause->item.flags |= MESSAGE_OBSERVED; /* Redelivered, it goes no further. */
        if (!ok) fault_keep(core, instance, cause, value);
    } else if (!ok) {
        fault_keep(core, instance, cause, value);
    }
    message_free(&core->places, cause);
}
