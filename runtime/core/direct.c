/* Direct calls; see step.h. A task that a reply has woken goes through several steps in one turn. Its items
 * stay as that reply found them, since no commit can come between, and are brought up to date by the last. */
#include "core/parts.h"

enum { MOST_CALLS = 64, BYTES_PER_CALL = 4096 };
/* Until then an instance takes strict turns with the others that are ready. */
enum { SETTLED_STEPS = 64 };

static bool is_alone(const struct link *link) { return link->next == link; }

/* Whether anything of the instance's own could come between this step and its next. */
static bool is_undisturbed(const struct instance *instance, const struct message *reply) {
    bool is_next = reply->item.list == LIST_URGENT ? is_alone(&reply->item.link)
                                                   : instance->mail == 1 && !instance->lists[LIST_URGENT];
    return is_next && !instance->phase && !EXTRA(instance, conditions) && !instance_list(instance, LIST_TIES);
}

uint32_t direct_allowance(const struct core *core, const struct instance *instance, const struct task *task,
                          const struct future *future, const struct message *reply) {
    bool is_plain = task->mode == WAIT_CALL && future->item.kind == MESSAGE_CALL && !task->undos &&
                    !task_has(task, TASK_SHIELDED | TASK_UNDOING | TASK_CANCELLED) &&
                    !message_has(reply, MESSAGE_INTERIM);
    if (!is_plain || !is_undisturbed(instance, reply)) return 0;
    if (core->counts.ready && instance->steps < SETTLED_STEPS) return 0;
    return core->options.verify_replay || core->poisoned.size || change_is_wanted(core) ? 0 : MOST_CALLS;
}

static bool is_idle(const struct instance *instance) {
    const uint32_t hindrances = INSTANCE_UNSTARTED | INSTANCE_SUSPENDED | INSTANCE_STALLED | INSTANCE_READY |
                                INSTANCE_RETEST | INSTANCE_TEST_NEWEST | INSTANCE_BUILT_IN |
                                INSTANCE_TRANSACTING;
    return instance->presence == PRESENCE_LIVE &&
           (instance->flags & (hindrances | INSTANCE_AWAKE)) == INSTANCE_AWAKE && !instance->phase &&
           !instance->turns && !instance->mail && !instance->lists[LIST_URGENT] &&
           !instance_list(instance, LIST_HELD_BY);
}

/* Only within a scope do messages go both ways through nothing but the queue, so that none is overtaken. */
static struct instance *find_nearby(struct core *core, const struct instance *caller, struct bytes path) {
    const struct place *place = place_find(&core->places, path);
    struct instance *callee = place ? instance_at(place, caller->scope) : NULL;
    if (!callee) return NULL;
    size_t shared = callee->private_size > caller->scope ? callee->private_size : caller->scope;
    return path_within(instance_path(caller), (struct bytes){path.data, shared}) ? callee : NULL;
}

static bool has_only_computed(const struct step *step) {
    return !step->effects && !step->reports && !step->core->observed.size && !step->endings[STEP_FINISH] &&
           !step->endings[STEP_FAIL] && !step->endings[STEP_RENEW];
}

struct instance *step_find_callee(struct step *step, struct address to) {
    struct core *core = step->core;
    if (!has_only_computed(step) || core->queue || core->gates) return NULL;
    if (!step->callee || !bytes_equal(to.path, instance_path(step->callee)))
        step->callee = find_nearby(core, step->instance, to.path);
    struct instance *callee = step->callee;
    if (!callee || !is_idle(callee) || (to.incarnation && to.incarnation != callee->incarnation)) return NULL;
    return core->is_wanted && core->is_wanted(core) ? NULL : callee;
}

bool step_call_is_journaled(const struct step *step) {
    return step->durable || instance_is_durable(step->callee);
}

/* Makes what an ordinary call would have made by now. */
static void go_on_as_usual(struct step *step, struct step *handling, uint64_t id) {
    struct core *core = step->core;
    struct instance *callee = step->callee;
    struct message *cause = message_new(MESSAGE_CALL, handling->in.name, handling->in.payload, NO_BYTES);
    cause->item.flags = MESSAGE_ASKS;
    cause->to = place_hold(callee->place);
    cause->to_incarnation = callee->incarnation;
    cause->scope = callee->scope;
    cause->ref = id;
    cause->number = step->in.task;
    post_sign(step->instance, cause);
    struct future *future = future_new(MESSAGE_CALL, id, place_hold(callee->place), handling->in.name);
    future->to_incarnation = callee->incarnation;
    future->task = step->in.task;
    item_add(core, step->instance, LIST_FUTURES, &future->item);
    item_add(core, callee, LIST_MAIL, &cause->item);
    perform_follow_first(core, callee, handling, TASK_HANDLER, cause);
}

/* True if the reply is in core->value, and nothing that the callee has sent has to arrive before it. */
static bool handle(struct step *step, struct bytes name, struct bytes payload, uint64_t id) {
    struct core *core = step->core;
    struct instance *callee = step->callee;
    struct step handling;
    perform_prepare(core, callee, &handling, STEP_MESSAGE);
    handling.in.flags = ENTRY_ASKS;
    handling.in.name = name;
    handling.in.payload = payload;
    handling.in.sender = step->path;
    perform_first(core, callee, &handling, TASK_HANDLER); /* The first step of a handler never stalls. */
    bool answered = handling.outcome == STEP_RETURNED && !core->queue && !handling.endings[STEP_FINISH] &&
                    !handling.endings[STEP_FAIL] && !handling.endings[STEP_RENEW];
    if (answered) core->options.behaviour->drop_fiber(core->machine, handling.fiber);
    if (!answered) go_on_as_usual(step, &handling, id);
    if (handling.durable) journal_consider(core, callee, JOURNAL_BUSY_ENTRIES);
    if (turn_has_step(callee)) core_ready(core, callee);
    core->running = step->instance;
    return answered;
}

static void begin_next(struct step *step, uint64_t id) {
    struct core *core = step->core;
    struct buffer spent = core->answer;
    core->answer = core->value;
    core->value = spent;
    step->in.flags = ENTRY_OK | ENTRY_RESUMES;
    step->in.number++;
    step->in.ref = id;
    step->in.payload = buffer_bytes(&core->answer);
    step->outcome = STEP_NOTED;
    step->digest = step->draws = step->questions = step->allocated_bytes = 0;
    step->wrote = false;
}

bool step_call_directly(struct step *step, struct bytes name, struct bytes payload, uint64_t *id) {
    struct core *core = step->core;
    *id = step_note_request(step, &(struct request){.kind = REQUEST_CALL, .name = name, .timeout_ms = -1},
                            step->callee->place);
    bool answered = handle(step, name, payload, *id);
    if (answered) {
        size_t cost = 1 + (payload.size + core->value.size) / BYTES_PER_CALL;
        step->direct_calls -= cost < step->direct_calls ? (uint32_t)cost : step->direct_calls;
        core->observed.size = 0;
        if (step->hash) step_wait_for(step, *id);
        if (step->hash) step_wait(step, WAIT_CALL, WHEN_NEVER);
        step->outcome = STEP_WAITING;
        perform_keep(core, step->instance, step, item_find(step->instance, LIST_TASKS, step->in.task));
        begin_next(step, *id);
    }
    perform_clear_scratch(core);
    return answered;
}

void direct_stand_in(struct core *core, struct instance *instance, const struct step *step,
                     struct future *future, struct message *reply) {
    struct message *last = message_new(MESSAGE_REPLY, NO_BYTES, step->in.payload, NO_BYTES);
    last->item.flags = MESSAGE_OK;
    last->ref = step->in.ref;
    item_add(core, instance, reply->item.list, &last->item);
    item_drop(core, instance, &reply->item);
    item_remove(core, instance, &future->item);
    future->item.id = step->in.ref;
    item_add(core, instance, LIST_FUTURES, &future->item);
}
