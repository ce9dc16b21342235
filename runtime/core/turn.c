#include "core/monitor/monitor.h"
#include "core/parts/built_ins.h"
#include "core/parts/errands.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/storage.h"
#include "core/parts/ties.h"
#include "core/parts/timers.h"

enum { TESTS_DUE = INSTANCE_RETEST | INSTANCE_TEST_NEWEST };
/* How many messages may go ahead of an event. */
enum { MOST_OVERTAKING = 64 };

/* Not before its start, for which queries and the detective wait. */
static bool is_held(const struct instance *instance) {
    return instance_list(instance, LIST_HELD_BY) && !instance->phase && !instance->extras->unwinding &&
           !instance_is_starting(instance);
}

bool turn_has_step(const struct instance *instance) {
    if (UNLIKELY(instance_has(instance, INSTANCE_SUSPENDED | INSTANCE_STALLED | INSTANCE_TRANSACTING) ||
                 is_held(instance)))
        return instance_has(instance, INSTANCE_TRANSACTING) && transaction_has_step(instance);
    if (instance->lists[LIST_URGENT]) return true;
    if (instance->turns || instance->phase >= PHASE_TERMINATING) return false;
    return instance->lists[LIST_MAIL] || instance_has(instance, TESTS_DUE) ||
           instance_list(instance, LIST_EVENTS);
}

static bool is_poisoned(struct core *core, const struct instance *instance) {
    for (size_t at = 0; at < core->poisoned.size; at += sizeof instance->place->hash) {
        if (memcmp(core->poisoned.data + at, &instance->place->hash, sizeof instance->place->hash) != 0)
            continue;
        memset(core->poisoned.data + at, 0, sizeof instance->place->hash); /* `resume` may try again. */
        return true;
    }
    return false;
}

bool turn_wake(struct core *core, struct instance *instance) {
    struct error error;
    if (UNLIKELY(core->poisoned.size) && is_poisoned(core, instance)) {
        error_set(&error, STEMMA_FAILED, "the process has crashed three times in this instance's next step");
    } else if (LIKELY(mind_wake(core, instance, &error) == 0)) {
        return true;
    }
    trouble_stall(core, instance, post_own_error(core, instance, &error));
    return false;
}

static void begin(struct core *core, struct instance *instance, enum step_kind kind, enum task_kind task_kind,
                  struct bytes name, struct message *cause) {
    struct step step;
    perform_prepare(core, instance, &step, kind);
    step.in.name = name;
    step.in.payload = message_payload(cause);
    if (task_kind >= TASK_HANDLER && cause->item.kind != MESSAGE_MISSING && cause->item.kind != MESSAGE_EVENT)
        step.in.sender = place_path(message_sender(cause));
    if (UNLIKELY(message_has(cause, MESSAGE_DELIVERY))) {
        step.in.label = message_label(cause);
        step.in.payload = message_content(cause);
        step.in.sender = built_in_read_label(step.in.label).sender;
    }
    if (task_kind == TASK_RUN || message_has(cause, MESSAGE_ASKS) || cause->item.kind == MESSAGE_EVENT)
        step.in.flags = ENTRY_ASKS;
    if (instance->mail > 1) step.direct_mail = direct_mail_allowed(core, instance, cause);
    perform_begin(core, instance, &step, task_kind, cause);
}

/* `init` and the first step of `run` come back to back, so that nothing finds the instance in between. */
static void start(struct core *core, struct instance *instance, struct message *message) {
    if (!instance_has(instance, INSTANCE_INITIALISED) && instance_trait(instance, TRAIT_INIT))
        begin(core, instance, STEP_INIT, TASK_INIT, NO_BYTES, message);
    /* An ending has dropped the message. */
    if (!instance->phase && !instance_has(instance, INSTANCE_STALLED)) {
        instance->flags |= INSTANCE_INITIALISED;
        if (UNLIKELY(instance_trait(instance, TRAIT_SUMMARY))) flow_touch(core, instance);
        if (instance_trait(instance, TRAIT_RUN)) {
            begin(core, instance, STEP_RUN, TASK_RUN, NO_BYTES, message);
        } else {
            item_drop(core, instance, &message->item);
        }
    }
    if (!instance_has(instance, INSTANCE_STALLED)) instance_set(core, instance, INSTANCE_UNSTARTED, false);
    spawn_started(core, instance);
}

static void resume(struct core *core, struct instance *instance, struct task *task, enum step_kind kind,
                   struct message *trigger) {
    struct step step;
    perform_prepare(core, instance, &step, kind);
    if (trigger) step.in.payload = message_payload(trigger);
    if (!perform_resume(core, instance, &step, task)) return;
    if (trigger) item_drop(core, instance, &trigger->item);
    perform_follow(core, instance, &step, task);
}

void turn_take_signal(struct core *core, struct instance *instance, struct message *message) {
    static const enum step_kind kinds[] = {STEP_WAKE, STEP_TIMEOUT, STEP_RAISE, STEP_UNDO};
    struct task *task = item_find(instance, LIST_TASKS, message->ref);
    if (!task || task->wait != message->number) {
        item_drop(core, instance, &message->item);
    } else if (UNLIKELY(task->mode == WAIT_TRANSACTION)) {
        transaction_begin(core, instance, task, message);
    } else {
        resume(core, instance, task, kinds[message->item.kind - MESSAGE_WAKE], message);
    }
}

static void take_request(struct core *core, struct instance *instance, struct message *message) {
    if (UNLIKELY(message->time_ms) && message->item.kind == MESSAGE_CALL && message->time_ms < core->now_ms) {
        deliver_give_up(core, instance, message, STEMMA_TIMEOUT, NO_BYTES, false);
        item_drop(core, instance, &message->item);
        return;
    }
    begin(core, instance, STEP_MESSAGE, TASK_HANDLER, message_name(message), message);
}

static void take_handshake(struct core *core, struct instance *instance, struct message *message) {
    peer_greet(core, instance, message);
    if (instance_trait(instance, TRAIT_CONVERSATION) &&
        !peer_is_kin(instance_path(instance), place_path(message->from))) {
        begin(core, instance, STEP_HOOK, TASK_HOOK, BYTES("conversation"), message);
        return;
    }
    peer_answer(core, instance, message, true, NO_BYTES);
    item_drop(core, instance, &message->item);
}

static void take_parting(struct core *core, struct instance *instance, struct message *message) {
    bool heard = message_has(message, MESSAGE_OF_CHILD) || peer_part(core, instance, message);
    message->item.flags |= MESSAGE_OF_CHILD; /* So that it can be redelivered, with the peer gone. */
    if (heard && instance_trait(instance, TRAIT_ENDED)) {
        begin(core, instance, STEP_HOOK, TASK_HOOK, BYTES("ended"), message);
    } else {
        item_drop(core, instance, &message->item);
    }
}

static void take(struct core *core, struct instance *instance, struct message *message) {
    enum message_kind kind = message->item.kind;
    if (kind == MESSAGE_REPLY) {
        future_take(core, instance, message);
        return;
    }
    if (UNLIKELY(kind == MESSAGE_RUN)) upgrade_automatically(core, instance);
    if (!turn_wake(core, instance)) return;
    switch (kind) {
    case MESSAGE_CALL:
    case MESSAGE_SEND: take_request(core, instance, message); break;
    case MESSAGE_SPAWN:
    case MESSAGE_RUN: start(core, instance, message); break;
    case MESSAGE_TICK:
        if ((message = timer_take(core, instance, message))) take_request(core, instance, message);
        break;
    case MESSAGE_CONVERSE: take_handshake(core, instance, message); break;
    case MESSAGE_ENDED: take_parting(core, instance, message); break;
    case MESSAGE_MISSING:
        demand_begin_hook(core, instance, message->from);
        begin(core, instance, STEP_HOOK, TASK_HOOK, BYTES("missing"), message);
        break;
    case MESSAGE_EVENT: begin(core, instance, STEP_HOOK, TASK_HOOK, BYTES("event"), message); break;
    case MESSAGE_REFETCH: fetch_again(core, instance, message); break;
    case MESSAGE_RESTART:
        item_drop(core, instance, &message->item);
        ending_restart(core, instance);
        break;
    default: turn_take_signal(core, instance, message);
    }
}

/* Wakes the oldest waiter whose predicate holds. False if there is none. */
static bool test_predicates(struct core *core, struct instance *instance) {
    if (EXTRA(instance, conditions) && !turn_wake(core, instance)) return true;
    struct task *task = item_last(instance, LIST_TASKS);
    if (task && (instance_has(instance, INSTANCE_RETEST) || task->mode != WAIT_CONDITION))
        task = item_first(instance, LIST_TASKS);
    for (; task; task = item_after(instance, &task->item)) {
        if (task->mode != WAIT_CONDITION) continue;
        struct step step;
        perform_prepare(core, instance, &step, STEP_TEST);
        step.fiber = task->fiber;
        perform_execute(core, &step);
        if (step.outcome == STEP_WAITING) continue;
        resume(core, instance, task, STEP_WAKE, NULL);
        return true;
    }
    instance_set(core, instance, TESTS_DUE, false);
    return false;
}

static struct message *next_mail(struct instance *instance) {
    struct message *message = item_first(instance, LIST_MAIL), *event = item_first(instance, LIST_EVENTS);
    if (LIKELY(!event) || (message && ++instance->extras->overtaken <= MOST_OVERTAKING)) return message;
    instance->extras->overtaken = 0;
    return event;
}

static void take_next(struct core *core, struct instance *instance) {
    struct message *message = item_first(instance, LIST_URGENT);
    if (!message && UNLIKELY(instance_has(instance, TESTS_DUE)) && test_predicates(core, instance)) return;
    if (!message) message = next_mail(instance);
    if (message) take(core, instance, message);
}

void turn_take(struct core *core, struct instance *instance) {
    if (UNLIKELY(instance->phase)) ending_advance(core, instance);
    if (instance->presence != PRESENCE_LIVE || !turn_has_step(instance)) {
        if (instance_has(instance, INSTANCE_BUILT_IN)) built_in_turn(core, instance);
        return;
    }
    (UNLIKELY(instance_has(instance, INSTANCE_TRANSACTING)) ? transaction_take_turn : take_next)(core,
                                                                                                 instance);
    pressure_ease(core, instance);
    if (instance->phase) ending_advance(core, instance);
    if (!instance_is_durable(instance) || instance->presence != PRESENCE_LIVE) return;
    journal_consider(core, instance, JOURNAL_BUSY_ENTRIES);
    if (UNLIKELY(core->options.verify_replay) && !EXTRA(instance, attempt)) image_verify(core, instance);
}
