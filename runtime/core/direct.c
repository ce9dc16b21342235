/* Direct calls and mail, by which an instance goes through several steps in one turn; see step.h. The items
 * of a caller stay as its first step found them, since no commit can come between, until the last has ended.
 */
#include "core/parts/history.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"

enum { MOST_IN_A_TURN = 64, BYTES_PER_STEP = 4096 };
/* Until then an instance takes strict turns with the others that are ready. */
enum { SETTLED_STEPS = 64 };

static bool is_alone(const struct link *link) { return link->next == link; }

/* Whether anything of the instance's own could come between this step and its next. */
static bool is_undisturbed(const struct instance *instance, const struct message *reply) {
    bool is_next = reply->item.list == LIST_URGENT ? is_alone(&reply->item.link)
                                                   : instance->mail == 1 && !instance->lists[LIST_URGENT];
    return is_next && !instance_list(instance, LIST_TIES);
}

static uint32_t allowance(const struct core *core, const struct instance *instance) {
    if (instance->phase || EXTRA(instance, conditions)) return 0;
    if (core->counts.ready && instance->steps < SETTLED_STEPS) return 0;
    return core->options.verify_replay || core->poisoned.size || change_is_wanted(core) ? 0 : MOST_IN_A_TURN;
}

static void spend(uint32_t *allowance, size_t bytes) {
    size_t cost = 1 + bytes / BYTES_PER_STEP;
    *allowance -= cost < *allowance ? (uint32_t)cost : *allowance;
}

static bool must_give_way(const struct core *core) { return core->is_wanted && core->is_wanted(core); }

uint32_t direct_calls_allowed(const struct core *core, const struct instance *instance,
                              const struct task *task, const struct future *future,
                              const struct message *reply) {
    bool is_plain = task->mode == WAIT_CALL && future->item.kind == MESSAGE_CALL && !task->undos &&
                    !task_has(task, TASK_SHIELDED | TASK_UNDOING | TASK_CANCELLED) &&
                    !message_has(reply, MESSAGE_INTERIM);
    return is_plain && is_undisturbed(instance, reply) ? allowance(core, instance) : 0;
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
    return must_give_way(core) || change_is_wanted(core) ? NULL : callee;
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
    handling.unwatched = true; /* A watch that begins during it could not be shown a copied payload. */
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

static void begin_next(struct step *step) {
    step->in.number++;
    step->outcome = STEP_NOTED;
    step->digest = step->draws = step->questions = step->allocated_bytes = 0;
    step->wrote = false;
}

static void begin_with_answer(struct step *step, uint64_t id) {
    struct core *core = step->core;
    struct buffer spent = core->answer;
    core->answer = core->value;
    core->value = spent;
    step->in.flags = ENTRY_OK | ENTRY_RESUMES;
    step->in.ref = id;
    step->in.payload = buffer_bytes(&core->answer);
    begin_next(step);
}

bool step_call_directly(struct step *step, struct bytes name, struct bytes payload, uint64_t *id) {
    struct core *core = step->core;
    *id = step_note_request(step, &(struct request){.kind = REQUEST_CALL, .name = name, .timeout_ms = -1},
                            step->callee->place);
    bool answered = handle(step, name, payload, *id);
    if (answered) {
        spend(&step->direct_calls, payload.size + core->value.size);
        core->observed.size = 0;
        if (step->hash) step_wait_for(step, *id);
        if (step->hash) step_wait(step, WAIT_CALL, WHEN_NEVER);
        step->outcome = STEP_WAITING;
        perform_keep(core, step->instance, step, item_find(step->instance, LIST_TASKS, step->in.task));
        begin_with_answer(step, *id);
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

static bool is_plain_send(const struct message *message) {
    return message->item.kind == MESSAGE_SEND && !message_has(message, MESSAGE_ASKS | MESSAGE_DELIVERY);
}

uint32_t direct_mail_allowed(const struct core *core, const struct instance *instance,
                             const struct message *first) {
    bool is_plain = first == item_first(instance, LIST_MAIL) && is_plain_send(first);
    return is_plain && !instance_list(instance, LIST_EVENTS) ? allowance(core, instance) : 0;
}

bool step_take_mail(struct step *step) {
    struct core *core = step->core;
    struct instance *instance = step->instance;
    struct message *next = item_after(instance, &step->cause->item);
    if (!next || !is_plain_send(next) || !has_only_computed(step) || core->queue || must_give_way(core))
        return false;
    spend(&step->direct_mail, step->cause->payload_size);
    perform_keep_handler(core, instance, step);
    item_drop(core, instance, &step->cause->item);
    step->cause = next;
    step->in.task = instance_serial(instance);
    step->in.name = message_name(next);
    step->in.payload = message_payload(next);
    step->in.sender = place_path(message_sender(next));
    begin_next(step);
    return true;
}
