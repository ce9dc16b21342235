#include "core/attempt.h"

#include "base/pack.h"
#include "base/tree.h"
#include "core/parts/errands.h"
#include "core/parts/running.h"

void attempt_begin(struct core *core, struct instance *instance, const struct task *task) {
    struct step *step = &instance->extras->attempt->step;
    perform_prepare(core, instance, step, STEP_ATTEMPT);
    step->in.task = task->item.id;
    step->fiber = task->fiber;
}

static bool is_rollback(const struct message *question) {
    return question->number == SQL_ROLLBACK || question->number == SQL_RETRY;
}

static struct message *run_on(struct core *core, struct step *step, struct bytes answer) {
    buffer_recycle(&core->value);
    core->traceback.size = core->awaited.size = 0;
    step->in.payload = answer;
    step->outcome = STEP_NOTED;
    perform_execute(core, step);
    struct message *question = core->question;
    core->question = NULL;
    if (question && step_has_raised(step)) { /* A limit has struck just as it paused. */
        message_free(&core->places, question);
        return NULL;
    }
    if (question && is_rollback(question)) effects_discard(core, step);
    return question;
}

/* Other steps use the core's scratch meanwhile. */
static void swap_scratch(struct core *core, struct attempt *attempt) {
    buffer_swap(&core->observed, &attempt->observed);
    buffer_swap(&core->report, &attempt->report);
}

struct message *attempt_run(struct core *core, struct attempt *attempt, struct bytes answer) {
    buffer_add(&attempt->answers, answer);
    attempt->answer_count += answer.size > 0;
    swap_scratch(core, attempt);
    struct message *question = run_on(core, &attempt->step, answer);
    if (question) swap_scratch(core, attempt);
    attempt->again |= question && question->number == SQL_RETRY;
    return question;
}

static void pack_answers(const struct attempt *attempt, struct buffer *out) {
    pack_array(out, attempt->answer_count);
    buffer_add(out, buffer_bytes(&attempt->answers));
}

void attempt_end(struct attempt *attempt, struct buffer *payload) {
    pack_answers(attempt, payload);
    attempt->step.in.payload = buffer_bytes(payload);
    attempt->step.wrote |= attempt->committed;
}

/* Hands out the elements of a packed list. */
struct reel {
    struct tree tree;
    struct buffer element;
    uint32_t next, count;
};

static struct reel reel_open(struct bytes list) {
    struct reel reel = {0};
    struct error unused;
    if (tree_parse(&reel.tree, list, LIMITS_MAX_LEVELS, &unused)) return (struct reel){0};
    if (reel.tree.root.type == MSGPACK_OBJECT_ARRAY) reel.count = reel.tree.root.via.array.size;
    return reel;
}

static struct bytes reel_next(struct reel *reel) {
    reel->element.size = 0;
    tree_pack(&reel->element, &reel->tree.root.via.array.ptr[reel->next++]);
    return buffer_bytes(&reel->element);
}

static void reel_close(struct reel *reel) {
    tree_free(&reel->tree);
    buffer_free(&reel->element);
}

/* If it asks for more than it did, it is left short of its end, and so its hash differs. */
void attempt_replay(struct core *core, struct step *step) {
    struct reel reel = reel_open(step->in.payload);
    for (struct message *question = run_on(core, step, NO_BYTES); question;) {
        bool needs_answer = !is_rollback(question);
        message_free(&core->places, question);
        if (needs_answer && reel.next == reel.count) break;
        question = run_on(core, step, needs_answer ? reel_next(&reel) : NO_BYTES);
    }
    step->in.payload = NO_BYTES;
    reel_close(&reel);
}

void attempt_record(const struct attempt *attempt, struct buffer *out) {
    pack_array(out, 3);
    pack_int64(out, attempt->step.in.now_ms);
    pack_uint64(out, attempt->step.digest);
    size_t mark = pack_open(out);
    pack_answers(attempt, out);
    pack_close_blob(out, mark);
}

bool attempt_repeat(struct core *core, struct attempt *attempt, struct bytes packed) {
    struct record record;
    if (!record_read(&record, &packed)) return false;
    attempt->step.in.now_ms = (int64_t)record_number(&record);
    uint64_t digest = record_number(&record);
    struct reel reel = reel_open(record_bytes(&record));
    struct message *question = attempt_run(core, attempt, NO_BYTES);
    while (question && question->number < SQL_COMMIT && reel.next < reel.count) {
        message_free(&core->places, question);
        question = attempt_run(core, attempt, reel_next(&reel));
    }
    bool same = question && question->number == SQL_COMMIT && attempt->step.digest == digest;
    if (question) message_free(&core->places, question);
    reel_close(&reel);
    return same;
}

void attempt_flip(struct core *core, struct instance *instance) {
    const struct attempt *attempt = EXTRA(instance, attempt);
    if (attempt && attempt->step.instance)
        core->options.behaviour->flip(core->machine, &instance->mind, attempt->step.fiber);
}

void attempt_free(struct core *core, struct instance *instance) {
    struct attempt *attempt = instance->extras->attempt;
    if (!attempt) return;
    instance->extras->attempt = NULL;
    effects_discard(core, &attempt->step);
    if (attempt->question) message_free(&core->places, attempt->question);
    if (attempt->answer) message_free(&core->places, attempt->answer);
    buffer_free(&attempt->answers);
    buffer_free(&attempt->observed);
    buffer_free(&attempt->report);
    free(attempt);
}
