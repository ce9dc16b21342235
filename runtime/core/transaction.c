/* From its first attempt to its end, a transaction is a message on LIST_TIMERS, and its instance takes no
 * other step. The message's `ref` is the task, its `number` the pauses so far, its time the end of the
 * present one, and its extra why a database is down. While an attempt may reach its commit, its name is the
 * database that gets the marker, and its payload the key: these are on disk before the first statement
 * leaves. */
#include "base/pack.h"
#include "base/quote.h"
#include "core/attempt.h"

enum { FIRST_RETRY_MS = 2, LONGEST_RETRY_MS = 1000, FIRST_DELAY_MS = 50, LONGEST_DELAY_MS = 5000 };

static struct message *transaction_of(const struct instance *instance) {
    return item_find((struct instance *)instance, LIST_TIMERS, ID_TRANSACTION);
}

static struct task *task_of(struct instance *instance) {
    return item_find(instance, LIST_TASKS, transaction_of(instance)->ref);
}

static struct message *rewrite(struct core *core, struct instance *instance, struct bytes database,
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

static void note_trouble(struct core *core, struct instance *instance, struct bytes trouble) {
    const struct message *transaction = transaction_of(instance);
    if (!transaction->extra_size) post_notice(core, instance, NOTICE_LOG, LOG_WARN, trouble, NO_BYTES);
    rewrite(core, instance, message_name(transaction), message_payload(transaction), trouble);
}

/* Rivals in a conflict must not come back together. */
static void take_pause(struct core *core, struct instance *instance, bool keeps_key) {
    struct message *transaction = transaction_of(instance);
    if (!keeps_key)
        transaction =
            rewrite(core, instance, message_name(transaction), NO_BYTES, message_extra(transaction));
    bool is_down = transaction->extra_size;
    int64_t pause_ms = is_down ? FIRST_DELAY_MS : FIRST_RETRY_MS,
            most_ms = is_down ? LONGEST_DELAY_MS : LONGEST_RETRY_MS;
    for (uint64_t i = transaction->number++; i && pause_ms < most_ms; i--) pause_ms *= 2;
    if (pause_ms > most_ms) pause_ms = most_ms;
    transaction->time_ms =
        core->now_ms + pause_ms - (int64_t)(core_random(core) / 2 % (uint64_t)(pause_ms / 2));
    item_touch(core, instance, &transaction->item);
    timer_arm(core, instance, transaction);
    if (is_down) spawn_started(core, instance); /* Some of what has waited need not wait for a database. */
}

static void post_verb(struct core *core, struct instance *instance, struct envelope errand, bool gated) {
    const struct message *transaction = transaction_of(instance);
    if (errand.kind != MESSAGE_UNMARK) errand.kind = MESSAGE_TRANSACTION;
    if (!errand.name.size) errand.name = message_name(transaction);
    errand.extra = message_payload(transaction);
    instance->extras->attempt->in_flight = errand_is_answered(&errand);
    errand_post(core, errand.kind == MESSAGE_UNMARK ? NULL : instance, &errand, gated);
}

static void post_question(struct core *core, struct instance *instance) {
    struct attempt *attempt = instance->extras->attempt;
    const struct message *question = attempt->question;
    struct envelope errand = {.number = question->number,
                              .flags = attempt->opened ? 0 : MESSAGE_OPENS,
                              .name = message_name(question),
                              .payload = message_payload(question)};
    char key[OUTSIDE_KEY_BYTES + 1];
    if (!attempt->opened)
        rewrite(core, instance, errand.name, errand_make_key(core, key),
                message_extra(transaction_of(instance)));
    if (question->number == SQL_COMMIT) {
        buffer_recycle(&core->scratch);
        attempt_record(attempt, &core->scratch);
        errand.payload = buffer_bytes(&core->scratch);
        attempt->in_doubt = true;
    }
    post_verb(core, instance, errand, !attempt->opened);
    attempt->opened = true;
}

static void roll_back(struct core *core, struct instance *instance, bool gated) {
    struct attempt *attempt = instance->extras->attempt;
    if (attempt->opened) post_verb(core, instance, (struct envelope){.number = SQL_ROLLBACK}, gated);
    attempt->opened = false;
}

static void leave(struct core *core, struct instance *instance) {
    timer_clear(core, instance, ID_TRANSACTION);
    spawn_started(core, instance);
}

/* The task waits again for its attempt to begin, as it did before. */
static void give_up(struct core *core, struct instance *instance) {
    const struct task *task = task_of(instance);
    if (instance->extras->attempt) {
        roll_back(core, instance, true); /* Behind its first statement. */
        attempt_free(core, instance);
        mind_sleep(core, instance);
    }
    leave(core, instance);
    task_signal(core, instance, task, MESSAGE_TIMEOUT, NO_BYTES);
}

/* The key stays, so that `resume` finds the marker again. */
static void stall(struct core *core, struct instance *instance) {
    struct error error;
    attempt_free(core, instance);
    error_set(&error, STEMMA_FAILED,
              "a transaction has committed, but its function does not do again what it did");
    perform_stall(core, instance, post_own_error(core, instance, &error));
}

static void conclude(struct core *core, struct instance *instance, struct attempt *attempt) {
    struct step *step = &attempt->step;
    struct task *task = task_of(instance);
    bool raised = step->outcome >= STEP_FAILED, again = attempt->again && !raised;
    if (attempt->committed && raised) {
        stall(core, instance);
        return;
    }
    if (attempt->committed && transaction_of(instance)->payload_size)
        post_verb(core, instance, (struct envelope){.kind = MESSAGE_UNMARK}, true);
    if (!attempt->committed) roll_back(core, instance, false);
    if (again) take_pause(core, instance, false);
    if (!again) leave(core, instance);
    struct buffer answers = {0};
    attempt_end(attempt, &answers);
    bool goes_on = attempt->committed && !step->endings[STEP_FAIL] && !step->endings[STEP_RENEW];
    if (perform_keep(core, instance, step, task)) {
        perform_follow(core, instance, step, task);
    } else {
        task_signal(core, instance, task, MESSAGE_TIMEOUT, NO_BYTES);
    }
    buffer_free(&answers);
    attempt_free(core, instance);
    /* At once, so that nothing comes between a commit and the reply of a handler that returns it. */
    if (goes_on)
        turn_take_signal(core, instance,
                         item_last(instance, task_has(task, TASK_HOLDS_TURN) ? LIST_URGENT : LIST_MAIL));
}

static struct bytes pack_error(struct buffer *out, const struct error *error, const char *retry) {
    out->size = 0;
    error_pack(out, error, retry != NULL);
    if (retry) pack_text(out, "retry");
    if (retry) pack_text(out, retry);
    return buffer_bytes(out);
}

/* Runs the attempt on, until it needs the outside or has ended. */
static void drive(struct core *core, struct instance *instance, struct bytes answer) {
    struct attempt *attempt = instance->extras->attempt;
    struct buffer own = {0};
    struct error error;
    for (;;) {
        if (attempt->question) message_free(&core->places, attempt->question);
        const struct message *question = attempt->question = attempt_run(core, attempt, answer);
        if (!question) break;
        if (question->number > SQL_COMMIT) {
            roll_back(core, instance, false);
            answer = NO_BYTES;
        } else if (question->number == SQL_COMMIT && !attempt->opened) {
            attempt->committed = true;
            answer = PACKED_TRUE;
        } else if (question->number < SQL_COMMIT &&
                   !core->options.outside->has_database(core->options.outside, message_name(question))) {
            error_set(&error, STEMMA_NOT_FOUND,
                      "there is no database %s: name it with --database, or in the config",
                      quote_text(message_name(question)).text);
            answer = pack_error(&own, &error, NULL);
        } else {
            break;
        }
    }
    buffer_free(&own);
    if (attempt->question) post_question(core, instance);
    if (!attempt->question) conclude(core, instance, attempt);
}

static void on_settled(struct core *core, struct instance *instance, const struct message *answer) {
    struct attempt *attempt = instance->extras->attempt;
    attempt->committed = answer->number == SQL_COMMITTED;
    attempt->opened = attempt->in_doubt = false;
    if (attempt->committed && !attempt->step.instance) {
        if (!turn_wake(core, instance)) {
            attempt_free(core, instance);
            return;
        }
        attempt_begin(core, instance, task_of(instance));
        if (!attempt_repeat(core, attempt, message_payload(answer))) {
            stall(core, instance);
            return;
        }
    }
    if (attempt->committed) {
        drive(core, instance, PACKED_TRUE);
    } else if (attempt->step.instance) {
        struct buffer packed = {0};
        drive(core, instance,
              pack_error(&packed, &(struct error){STEMMA_UNAVAILABLE, "the commit was cut off"}, "conflict"));
        buffer_free(&packed);
    } else {
        attempt_free(core, instance);
        rewrite(core, instance, NO_BYTES, NO_BYTES, NO_BYTES);
    }
}

static void on_answered(struct core *core, struct instance *instance, const struct message *answer) {
    struct attempt *attempt = instance->extras->attempt;
    struct bytes value = message_payload(answer);
    size_t most = core->options.limits.message_bytes;
    struct buffer own = {0};
    attempt->committed = attempt->in_doubt && bytes_equal(value, PACKED_TRUE);
    if (!attempt->in_doubt && attempt->answers.size + value.size > most) {
        struct error error;
        error_set(&error, STEMMA_LIMIT, "the transaction has read more than the limit of %zu bytes", most);
        value = pack_error(&own, &error, NULL);
    }
    attempt->in_doubt = false;
    drive(core, instance, value);
    buffer_free(&own);
}

/* Another database may answer again and again while the one in trouble does not. */
static bool ends_trouble(const struct instance *instance, const struct message *answer) {
    struct bytes trouble = message_extra(transaction_of(instance));
    if (!trouble.size || answer->name_size) return false;
    if (answer->number != SQL_ANSWERED) return true;
    struct quote name = quote_text(message_name(instance->extras->attempt->question));
    return memmem(trouble.data, trouble.size, name.text, strlen(name.text));
}

static void take_answer(struct core *core, struct instance *instance, struct message *answer) {
    struct attempt *attempt = instance->extras->attempt;
    attempt->answer = NULL;
    attempt->in_flight = false;
    if (answer->name_size) note_trouble(core, instance, message_name(answer));
    if (ends_trouble(instance, answer)) note_trouble(core, instance, NO_BYTES);
    if (answer->number == SQL_ANSWERED) {
        on_answered(core, instance, answer);
    } else if (answer->number == SQL_DELAYED) {
        attempt->opened = false;
        take_pause(core, instance, attempt->in_doubt);
    } else if (answer->number != SQL_DOUBTFUL) {
        on_settled(core, instance, answer);
    }
    message_free(&core->places, answer);
}

void transaction_take_turn(struct core *core, struct instance *instance) {
    struct attempt *attempt = instance->extras->attempt;
    if (!attempt) {
        bool in_doubt = transaction_of(instance)->payload_size;
        if (!in_doubt && !turn_wake(core, instance)) return;
        attempt = instance->extras->attempt = memory_zeroed(sizeof *attempt);
        attempt->in_doubt = in_doubt;
    }
    if (attempt->answer) {
        take_answer(core, instance, attempt->answer);
    } else if (attempt->in_doubt) {
        post_verb(core, instance, (struct envelope){.number = SQL_SETTLE}, false);
    } else if (attempt->question) {
        post_question(core, instance);
    } else {
        attempt_begin(core, instance, task_of(instance));
        drive(core, instance, NO_BYTES);
    }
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
