/* Carries an attempt's questions to the outside and the answers back, and keeps its step once it has ended.
 */
#include "base/pack.h"
#include "base/quote.h"
#include "core/attempt.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"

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
        transaction_rewrite(core, instance, errand.name, errand_make_key(core, key),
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

void attempt_roll_back(struct core *core, struct instance *instance, bool gated) {
    struct attempt *attempt = instance->extras->attempt;
    if (attempt->opened) post_verb(core, instance, (struct envelope){.number = SQL_ROLLBACK}, gated);
    attempt->opened = false;
}

/* The key stays, so that `resume` finds the marker again. */
static void stall(struct core *core, struct instance *instance) {
    struct error error;
    attempt_free(core, instance);
    error_set(&error, STEMMA_FAILED,
              "a transaction has committed, but its function does not do again what it did");
    trouble_stall(core, instance, post_own_error(core, instance, &error));
}

static void conclude(struct core *core, struct instance *instance, struct attempt *attempt) {
    struct step *step = &attempt->step;
    struct task *task = transaction_task(instance);
    bool raised = step_has_raised(step), again = attempt->again && !raised;
    if (attempt->committed && raised) {
        stall(core, instance);
        return;
    }
    if (attempt->committed && transaction_of(instance)->payload_size)
        post_verb(core, instance, (struct envelope){.kind = MESSAGE_UNMARK}, true);
    if (!attempt->committed) attempt_roll_back(core, instance, false);
    if (again) transaction_pause(core, instance, false);
    if (!again) transaction_leave(core, instance);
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
            attempt_roll_back(core, instance, false);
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
        attempt_begin(core, instance, transaction_task(instance));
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
        transaction_rewrite(core, instance, NO_BYTES, NO_BYTES, NO_BYTES);
        spawn_started(core, instance);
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
    if (answer->name_size) transaction_note_trouble(core, instance, message_name(answer));
    if (ends_trouble(instance, answer)) transaction_note_trouble(core, instance, NO_BYTES);
    if (answer->number == SQL_ANSWERED) {
        on_answered(core, instance, answer);
    } else if (answer->number == SQL_DELAYED) {
        attempt->opened = false;
        transaction_pause(core, instance, attempt->in_doubt);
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
        attempt_begin(core, instance, transaction_task(instance));
        drive(core, instance, NO_BYTES);
    }
}
