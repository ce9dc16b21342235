#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"

/* Gives its answer, or its error. */
static struct bytes run(struct core *core, struct step *step, struct bytes payload) {
    step->in.flags = ENTRY_ASKS;
    step->in.payload = payload;
    perform_execute(core, step);
    core->options.behaviour->drop_fiber(core->machine, step->fiber);
    return buffer_bytes(step->value);
}

bool query_summary(struct core *core, struct instance *instance, struct bytes summary, struct bytes *value) {
    struct error unused;
    if (mind_wake(core, instance, &unused)) return false;
    struct step step;
    perform_prepare(core, instance, &step, STEP_SUMMARY);
    attempt_flip(core, instance);
    *value = run(core, &step, summary);
    attempt_flip(core, instance);
    if (step_has_raised(&step)) trouble_report(core, instance, NOTICE_LOG, *value);
    return !step_has_raised(&step);
}

void query_answer(struct core *core, struct instance *instance, struct message *message) {
    struct error error;
    if (mind_wake(core, instance, &error)) {
        post_refusal(core, instance, message, error.code, "%s", error.message);
        return;
    }
    struct step step;
    perform_prepare(core, instance, &step, STEP_QUERY);
    step.in.name = message_name(message);
    step.in.sender = place_path(message_sender(message));
    struct bytes value = run(core, &step, message_payload(message));
    post_reply(core, instance, message, step_has_raised(&step) ? 0 : MESSAGE_OK, value);
    if (step.outcome == STEP_BUGGY) trouble_report(core, instance, NOTICE_LOG, value);
    if (step.outcome == STEP_BUGGY && !step.durable) ending_begin(core, instance, STATUS_FAILED, value);
    message_free(&core->places, message);
}
