/* From its first attempt to its end, a transaction is a message on LIST_TIMERS, and its instance takes no
 * other step. The message's `ref` is the task, its `number` the pauses so far, its time the end of the
 * present one, and its extra why a database is down. While an attempt may reach its commit, its name is the
 * database that gets the marker, and its payload the key: these are on disk before the first statement
 * leaves. */
#include "base/pack.h"
#include "core/attempt.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/timers.h"

enum { FIRST_RETRY_MS = 2, LONGEST_RETRY_MS = 1000, FIRST_DELAY_MS = 50, LONGEST_DELAY_MS = 5000 };

struct message *transaction_of(const struct instance *instance) {
    return item_find((struct instance *)instance, LIST_TIMERS, ID_TRANSACTION);
}

struct task *transaction_task(struct instance *instance) {
    return item_find(instance, LIST_TASKS, transaction_of(instance)->ref);
}

struct message *transaction_rewrite(struct core *core, struct instance *instance, struct bytes database,
                                    struct bytes key, struct bytes trouble) {
    struct message *old = transaction_of(instance),
                   *new = message_new(MESSAGE_TRANSACTION, database, key, trouble);
    new->item.id = ID_TRANSACTION;
    new->ref = old->ref;
    new->number = old->number;
    timer_clear(core, instance, ID_TRANSACTION);
    item_add(core, instance, LIST_TIMERS, &new->item);
    return new;
}

void transaction_note_trouble(struct core *core, struct instance *instance, struct bytes trouble) {
    const struct message *transaction = transaction_of(instance);
    if (!transaction->extra_size) post_notice(core, instance, NOTICE_LOG, LOG_WARN, trouble, NO_BYTES);
    transaction_rewrite(core, instance, message_name(transaction), message_payload(transaction), trouble);
}

/* Rivals in a conflict must not come back together. */
void transaction_pause(struct core *core, struct instance *instance, bool keeps_key) {
    struct message *transaction = transaction_of(instance);
    if (!keeps_key)
        transaction = transaction_rewrite(core, instance, message_name(transaction), NO_BYTES,
                                          message_extra(transaction));
    bool is_down = transaction->extra_size;
    int64_t pause_ms = is_down ? FIRST_DELAY_MS : FIRST_RETRY_MS,
            most_ms = is_down ? LONGEST_DELAY_MS : LONGEST_RETRY_MS;
    for (uint64_t i = transaction->number++; i && pause_ms < most_ms; i--) pause_ms *= 2;
    if (pause_ms > most_ms) pause_ms = most_ms;
    transaction->time_ms =
        core->now_ms + pause_ms - (int64_t)(core_random(core) / 2 % (uint64_t)(pause_ms / 2));
    item_touch(core, instance, &transaction->item);
    timer_arm(core, instance, transaction);
    spawn_started(core, instance); /* Some of what has waited was waiting only for a verdict. */
}

void transaction_leave(struct core *core, struct instance *instance) {
    timer_clear(core, instance, ID_TRANSACTION);
    spawn_started(core, instance);
}

/* The task waits again for its attempt to begin, as it did before. */
static void give_up(struct core *core, struct instance *instance) {
    const struct task *task = transaction_task(instance);
    if (instance->extras->attempt) {
        attempt_roll_back(core, instance, true); /* Behind its first statement. */
        attempt_free(core, instance);
        mind_sleep(core, instance);
    }
    transaction_leave(core, instance);
    task_signal(core, instance, task, MESSAGE_TIMEOUT, NO_BYTES);
}

bool transaction_has_step(const struct instance *instance) {
    const struct attempt *attempt = instance->extras->attempt;
    if (attempt && attempt->in_flight) return attempt->answer;
    return !instance_has(instance, INSTANCE_STALLED) && transaction_of(instance)->time_ms == 0;
}

void transaction_begin(struct core *core, struct instance *instance, struct task *task,
                       struct message *signal) {
    struct message *transaction = message_bare(MESSAGE_TRANSACTION);
    transaction->item.id = ID_TRANSACTION;
    transaction->ref = task->item.id;
    item_drop(core, instance, &signal->item);
    item_add(core, instance, LIST_TIMERS, &transaction->item);
    transaction_take_turn(core, instance);
}

void transaction_on_answer(struct core *core, struct instance *instance, struct message *answer) {
    struct attempt *attempt = EXTRA(instance, attempt);
    if (attempt && attempt->in_flight &&
        bytes_equal(message_extra(answer), message_payload(transaction_of(instance)))) {
        attempt->answer = answer;
        core_ready(core, instance);
    } else {
        message_free(&core->places, answer);
    }
}

bool transaction_defers(struct core *core, struct instance *instance, const struct message *message) {
    const struct message *transaction = transaction_of(instance);
    const struct attempt *attempt = instance->extras->attempt;
    bool in_doubt = attempt ? attempt->in_doubt : transaction->payload_size > 0;
    bool stalled = instance_has(instance, INSTANCE_STALLED), is_down = transaction->extra_size;
    switch (message->item.kind) {
    case MESSAGE_QUERY: return !stalled;
    case MESSAGE_CHILD_ENDED: return true;
    case MESSAGE_RESUME: return in_doubt && !stalled;
    case MESSAGE_UPGRADE:
        if (in_doubt || !(is_down || stalled)) return true;
        break;
    case MESSAGE_SUSPEND:
    case MESSAGE_CANCEL:
        if (in_doubt) return true;
        break;
    case MESSAGE_TERMINATE:
        if (in_doubt && !stalled && !(is_down && transaction->time_ms)) return true;
        if (in_doubt)
            post_notice(
                core, instance, NOTICE_LOG, LOG_ERROR,
                BYTES("terminated in a transaction that may have committed without its state and messages"),
                NO_BYTES);
        break;
    default: return false;
    }
    give_up(core, instance);
    return false;
}

void transaction_describe(struct instance *instance, struct buffer *out) {
    const struct message *transaction = transaction_of(instance);
    const struct attempt *attempt = instance->extras->attempt;
    bool names_own = attempt && attempt->question && attempt->question->name_size;
    pack_map(out, 2 + (transaction->extra_size > 0));
    pack_text(out, "kind");
    pack_text(out, "database");
    pack_text(out, "name");
    pack_string(out, message_name(names_own ? attempt->question : transaction));
    if (transaction->extra_size) pack_text(out, "trouble");
    if (transaction->extra_size) pack_string(out, message_extra(transaction));
}
