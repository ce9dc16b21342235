#include "core/parts/deadlock.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/ties.h"
#include "core/parts/timers.h"

struct future *future_new(enum message_kind kind, uint64_t id, struct place *to, struct bytes name) {
    struct future *future = memory_alloc(sizeof *future + name.size);
    *future = (struct future){.item = {.id = id, .kind = kind, .extent = (uint8_t)name.size}, .to = to};
    if (name.size) memcpy(future->name, name.data, name.size);
    return future;
}

static void clear_deadline(struct core *core, struct instance *instance, struct future *future) {
    if (future_has(future, FUTURE_TIMED)) timer_clear(core, instance, future->item.id + ID_OF_DEADLINE);
    future->item.flags &= ~FUTURE_TIMED;
}

void future_withdraw(struct core *core, struct instance *instance, const struct future *future,
                     enum error_code code, struct bytes cycle) {
    struct message *message = message_new(MESSAGE_WITHDRAW, NO_BYTES, cycle, NO_BYTES);
    message->ref = future->item.id;
    message->number = code;
    post_to(core, instance, future->to, future->to_incarnation, message);
}

void future_drop(struct core *core, struct instance *instance, struct future *future) {
    bool watches = future_is_of_root(future) ||
                   (future->item.kind == MESSAGE_AWAIT && !future_has(future, FUTURE_ARRIVED));
    if (UNLIKELY(watches)) future_withdraw(core, instance, future, STEMMA_OK, NO_BYTES);
    clear_deadline(core, instance, future);
    item_drop(core, instance, &future->item);
}

static void prepare_reply(struct core *core, struct instance *instance, struct step *step,
                          const struct message *reply, bool resumes) {
    perform_prepare(core, instance, step, STEP_REPLY);
    step->in.ref = reply->ref;
    step->in.flags = (message_has(reply, MESSAGE_OK) ? ENTRY_OK : 0) | (resumes ? ENTRY_RESUMES : 0);
    step->in.payload = message_payload(reply);
}

/* Only in a memory-only state can a future outlast its task. No code runs, so this needs no turn. */
static void settle_orphan(struct core *core, struct instance *instance, const struct message *reply) {
    if (!instance->mind.futures) return;
    struct step step;
    prepare_reply(core, instance, &step, reply, false);
    perform_resume(core, instance, &step, NULL);
    if (instance_has(instance, INSTANCE_RETEST)) core_ready(core, instance);
}

void future_arrive(struct core *core, struct instance *instance, struct future *future,
                   struct message *reply) {
    struct task *task = item_find(instance, LIST_TASKS, future->task);
    if (task && task->roots && future_is_of_root(future) && !instance_is_above(instance, future->to))
        task->roots--;
    if (!message_has(reply, MESSAGE_INTERIM)) future->item.flags |= FUTURE_ARRIVED;
    if (!task) {
        if (!instance_is_durable(instance)) settle_orphan(core, instance, reply);
        future_drop(core, instance, future);
        message_free(&core->places, reply);
        return;
    }
    clear_deadline(core, instance, future);
    if (UNLIKELY(future_has(future, FUTURE_SHARED))) {
        item_add(core, instance, LIST_URGENT, &reply->item);
        core_ready(core, instance);
    } else {
        task_enqueue(core, instance, task, reply);
    }
    if (reply->item.list == LIST_MAIL) future->item.flags |= FUTURE_QUEUED;
    item_touch(core, instance, &future->item);
}

void future_on_reply(struct core *core, struct instance *instance, struct message *reply) {
    struct future *future = item_find(instance, LIST_FUTURES, reply->ref);
    if (!future || future_has(future, FUTURE_ARRIVED)) {
        message_free(&core->places, reply);
        return;
    }
    if (UNLIKELY(future->item.kind == MESSAGE_CONVERSE)) peer_on_answer(core, instance, future->to, reply);
    if (UNLIKELY(future->item.kind == MESSAGE_OBSERVE) && !message_has(reply, MESSAGE_OK))
        tie_drop(core, instance, future->to, MESSAGE_OBSERVE);
    /* The end of an earlier queue at that path may have untied it meanwhile. */
    if (UNLIKELY(future->item.kind == MESSAGE_SUBSCRIBE) && message_has(reply, MESSAGE_OK))
        tie_add(core, instance, future->to, MESSAGE_SUBSCRIBE);
    future_arrive(core, instance, future, reply);
}

/* They look for themselves whether their wait is over. */
static void wake_sharers(struct core *core, struct instance *instance) {
    EACH_ITEM(struct task, task, instance, LIST_TASKS)
    if (task_has(task, TASK_SHARES)) task_signal(core, instance, task, MESSAGE_WAKE, NO_BYTES);
}

static void consume(struct core *core, struct instance *instance, struct future *future,
                    struct message *reply, bool awaited) {
    if (message_has(reply, MESSAGE_INTERIM) && future_has(future, FUTURE_UNDOABLE)) {
        future->item.flags |= FUTURE_ANSWERED;
        if (awaited) future->wait = 0;
        item_touch(core, instance, &future->item);
    } else {
        future->item.flags |= FUTURE_ARRIVED;
        future_drop(core, instance, future);
    }
    item_drop(core, instance, &reply->item);
}

void future_take(struct core *core, struct instance *instance, struct message *reply) {
    struct future *future = item_find(instance, LIST_FUTURES, reply->ref);
    struct task *task = future ? item_find(instance, LIST_TASKS, future->task) : NULL;
    if (!future || (!task && instance_is_durable(instance))) {
        if (future) future_drop(core, instance, future);
        item_drop(core, instance, &reply->item);
        return;
    }
    bool ok = message_has(reply, MESSAGE_OK), shared = future_has(future, FUTURE_SHARED);
    bool unwinding = task && task->mode == WAIT_UNWIND;
    /* Undos wait for the last word on their work, unless that wait is a deadlock. */
    bool waits_on =
        unwinding && message_has(reply, MESSAGE_INTERIM) && !message_has(reply, MESSAGE_CUT_SHORT);
    bool awaited = task && task->wait && future->wait == task->wait && !waits_on;
    bool over = awaited && (task->awaited == 1 || task->mode == WAIT_ANY || (task->mode == WAIT_ALL && !ok));
    bool resumes = over && !unwinding && !shared && (task_has(task, TASK_HOLDS_TURN) || instance->turns == 0);
    if (resumes && !turn_wake(core, instance)) return;

    struct step step;
    prepare_reply(core, instance, &step, reply, resumes);
    step.in.task = future->task;
    if (resumes) step.direct_calls = direct_calls_allowed(core, instance, task, future, reply);
    if (!perform_resume(core, instance, &step, resumes ? task : NULL)) {
        if (step.in.ref != reply->ref) direct_stand_in(core, instance, &step, future, reply);
        return;
    }
    consume(core, instance, future, reply, awaited);
    if (awaited) task->awaited--;
    if (UNLIKELY(waits_on)) probe_reconsider(core, instance, task); /* Its timeout has passed. */
    if (UNLIKELY(shared)) wake_sharers(core, instance);
    if (resumes) {
        perform_follow(core, instance, &step, task);
    } else if (over && unwinding) {
        task_next_undo(core, instance, task);
    } else if (over) {
        task_signal(core, instance, task, MESSAGE_WAKE, NO_BYTES);
    }
}
