#include "core/monitor/monitor.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"

void perform_prepare(struct core *core, struct instance *instance, struct step *step, enum step_kind kind) {
    *step = (struct step){
        .in = {.kind = kind,
               .version = instance->version->number,
               .number = instance->steps + 1,
               .now_ms = core->now_ms > instance->now_ms ? core->now_ms : instance->now_ms},
        .path = instance_path(instance),
        .durable = instance_is_durable(instance),
        .program = mind_program(core, instance->version),
        .mind = &instance->mind,
        .value = &core->value,
        .traceback = &core->traceback,
        .core = core,
        .instance = instance,
        .next_id = instance->next_id,
    };
    if (step->durable && kind < STEP_QUERY) step->hash = &step->digest;
    perform_clear_scratch(core);
}

void perform_execute(struct core *core, struct step *step) {
    core->running = step->instance;
    core->options.behaviour->step(core->machine, step);
    core->running = NULL;
}

static bool stalls(const struct instance *instance, const struct step *step, enum task_kind kind,
                   bool undoing) {
    if (!instance_is_durable(instance)) return false;
    if (undoing) return true;
    if (kind > TASK_RUN || step->outcome != STEP_BUGGY || instance_trait(instance, TRAIT_BUG_FAILS))
        return false;
    return !EXTRA(instance, attempts);
}

/* Whether the task goes on after this step: to wait, or to run its undos. */
static bool survives(const struct instance *instance, const struct step *step, enum task_kind kind,
                     const struct task *task) {
    if (step_has_raised(step)) return task && (task->undos || task_has(task, TASK_UNDOING));
    if (task && task_has(task, TASK_UNDOING)) return true;
    if (step->endings[STEP_FAIL]) return step->undos > 0;
    if (step->endings[STEP_RENEW]) return false;
    return step->outcome == STEP_WAITING || (kind == TASK_RUN && instance->phase && step->undos);
}

static void mark_outcome(const struct step *step, struct entry *entry) {
    if (step_has_raised(step)) {
        entry->flags |= ENTRY_UNDONE;
        entry->failure = buffer_bytes(step->value);
    } else {
        if (step->endings[STEP_FAIL]) entry->failure = message_payload(step->endings[STEP_FAIL]);
        if (step->outcome == STEP_WAITING) entry->flags |= ENTRY_WAITED;
    }
}

static void tell_watchers(struct core *core, struct instance *instance, const struct step *step) {
    struct entry entry = step->in;
    mark_outcome(step, &entry);
    change_step(core, instance, entry);
}

static void write_down(struct core *core, struct instance *instance, struct step *step) {
    struct entry *entry = &step->in;
    mark_outcome(step, entry);
    if (!step_has_raised(step)) {
        entry->hash = effects_hash(step);
        entry->observed = buffer_bytes(&core->observed);
    }
    const struct link *tasks = instance->lists[LIST_TASKS];
    bool alone = !tasks || (tasks->next == tasks && ((const struct task *)tasks)->item.id == entry->task);
    if (step->endings[STEP_RENEW] && !(entry->flags & ENTRY_SURVIVES) && alone) entry->flags |= ENTRY_RENEWED;
    journal_append(core, instance, entry);
    if (step->allocated_bytes > JOURNAL_HEAVY_STEP_BYTES)
        instance->ledger->effort += step->allocated_bytes / JOURNAL_ALLOCATED_PER_BYTE;
}

/* Keeps or undoes the step. False if the instance stalls before it instead. */
static bool keep(struct core *core, struct instance *instance, struct step *step, enum task_kind kind,
                 struct task *task, bool runs_code) {
    if (UNLIKELY(step_has_raised(step))) {
        effects_discard(core, step);
        if (stalls(instance, step, kind, task && task_has(task, TASK_UNDOING))) {
            if (!task) core->options.behaviour->drop_fiber(core->machine, step->fiber);
            trouble_stall(core, instance, buffer_bytes(step->value));
            return false;
        }
        if (step->outcome == STEP_BUGGY)
            trouble_report(core, instance, NOTICE_LOG, buffer_bytes(step->value));
    }
    if (runs_code && survives(instance, step, kind, task)) step->in.flags |= ENTRY_SURVIVES;
    if (step->durable) write_down(core, instance, step);
    if (change_is_wanted(core) && !step->unwatched) tell_watchers(core, instance, step);
    if (!step_has_raised(step) || !step->durable) instance->next_id = step->next_id;
    instance->steps++;
    instance->now_ms = step->in.now_ms;
    core->counts.steps++;
    bool changes = step->wrote || step->in.kind == STEP_REPLY || instance_has(instance, INSTANCE_READS_CLOCK);
    if (changes && EXTRA(instance, conditions)) instance->flags |= INSTANCE_RETEST;
    if (step->wrote && UNLIKELY(instance_trait(instance, TRAIT_SUMMARY))) flow_touch(core, instance);
    if (step->effects || step->reports) effects_apply(core, instance, step);
    return true;
}

static inline bool run(struct core *core, struct instance *instance, struct step *step, enum task_kind kind,
                       struct task *task, bool runs_code) {
    if (LIKELY(instance_has(instance, INSTANCE_AWAKE))) perform_execute(core, step);
    return keep(core, instance, step, kind, task, runs_code);
}

bool perform_keep(struct core *core, struct instance *instance, struct step *step, struct task *task) {
    return keep(core, instance, step, task->item.kind, task, true);
}

void perform_keep_handler(struct core *core, struct instance *instance, struct step *step) {
    keep(core, instance, step, TASK_HANDLER, NULL, true);
}

static void fail_with_undos(struct core *core, struct instance *instance, struct task *task,
                            struct bytes error) {
    task_stop_waiting(core, instance, task);
    if (!task->cause) { /* Those of `run` come last in the ending. */
        task_change(core, instance, task, task->item.flags | TASK_UNDOING, WAIT_ENDING);
        return;
    }
    struct message *cause = message_copy(task->cause, error);
    item_drop(core, instance, &task->cause->item);
    item_add(core, instance, LIST_KEPT, &cause->item);
    task->cause = cause;
    task_unwind(core, instance, task);
}

/* The new round begins before any mail, as the first did, unless rounds that never wait could starve it. */
static void renew(struct core *core, struct instance *instance, struct step *step, bool has_waited) {
    struct message *again = step->endings[STEP_RENEW];
    step->endings[STEP_RENEW] = NULL;
    again->item.kind = MESSAGE_RUN;
    if (has_waited) {
        item_add(core, instance, LIST_URGENT, &again->item);
    } else {
        deliver_mail(core, instance, again);
    }
    if (step->durable) journal_consider(core, instance, JOURNAL_KEPT_ENTRIES);
}

static void go_on_undoing(struct core *core, struct instance *instance, struct step *step,
                          struct task *task) {
    const struct message *failure = step->endings[STEP_FAIL];
    if (step->outcome == STEP_FAILED) trouble_report(core, instance, NOTICE_LOG, buffer_bytes(step->value));
    task_next_undo(core, instance, task);
    if (failure && step->durable) trouble_stall(core, instance, message_payload(failure));
}

/* For a task whose function is over. It has a `task` if it has waited, or has undos to run. */
static void finish(struct core *core, struct instance *instance, struct step *step, enum task_kind kind,
                   struct task *task, struct message *cause) {
    const struct message *failure = step->endings[STEP_FAIL];
    bool ok = !step_has_raised(step) && !failure;
    struct bytes value = failure ? message_payload(failure) : buffer_bytes(step->value);
    bool was_cancelled = task && task_has(task, TASK_CANCELLED);
    if (task && task->cause && was_cancelled && !ok) task->cause->item.flags |= MESSAGE_CUT_SHORT;
    if (step->in.flags & ENTRY_SURVIVES) {
        fail_with_undos(core, instance, task, value);
        if (step_has_raised(step) && step->durable && !step->locals_intact)
            mind_sleep(core, instance); /* The undos see the locals as kept. */
    } else {
        if (task) cause = task_drop(core, instance, task);
        if (!task) core->options.behaviour->drop_fiber(core->machine, step->fiber);
        if (cause) task_conclude(core, instance, cause, ok, value);
    }
    if (!ok && (kind <= TASK_RUN || (step->outcome == STEP_BUGGY && !step->durable))) {
        ending_begin(core, instance, STATUS_FAILED, value);
    } else if (kind == TASK_RUN && step->endings[STEP_RENEW]) {
        if (!instance->phase) renew(core, instance, step, step->in.kind != STEP_RUN);
    } else if (kind == TASK_RUN) {
        ending_begin(core, instance, STATUS_COMPLETED, value);
    }
}

static void follow(struct core *core, struct instance *instance, struct step *step, enum task_kind kind,
                   struct task *task, struct message *cause) {
    struct message *const *endings = step->endings;
    bool asks_to_end = endings[STEP_FINISH] || endings[STEP_FAIL] || endings[STEP_RENEW];
    if (UNLIKELY(endings[STEP_FINISH]) && !(endings[STEP_FAIL] && kind <= TASK_RUN))
        ending_begin(core, instance, STATUS_COMPLETED, message_payload(endings[STEP_FINISH]));
    if (task) {
        task->step = step->in.number;
        if (!step_has_raised(step) || !step->durable) task->undos = step->undos;
        task->roots += step->roots;
        if (step->conditional) task->item.flags |= TASK_CONDITIONAL;
    }
    if (step->outcome == STEP_WAITING && !endings[STEP_FAIL] && !endings[STEP_RENEW]) {
        task_wait(core, instance, task, step);
    } else if (task && task_has(task, TASK_UNDOING)) {
        go_on_undoing(core, instance, step, task);
    } else {
        finish(core, instance, step, kind, task, cause);
    }
    if (UNLIKELY(asks_to_end)) effects_drop_endings(core, step);
}

bool perform_first(struct core *core, struct instance *instance, struct step *step, enum task_kind kind) {
    step->in.task = instance_serial(instance);
    return run(core, instance, step, kind, NULL, true);
}

void perform_follow_first(struct core *core, struct instance *instance, struct step *step,
                          enum task_kind kind, struct message *cause) {
    struct task *task = NULL;
    if (kind == TASK_RUN) item_drop(core, instance, &cause->item);
    if (kind <= TASK_RUN) cause = NULL; /* After `init` it is still to begin `run`. */
    if (step->in.flags & ENTRY_SURVIVES) {
        task = memory_alloc(sizeof *task);
        *task =
            (struct task){.item = {.id = step->in.task, .kind = kind}, .fiber = step->fiber, .cause = cause};
        item_add(core, instance, LIST_TASKS, &task->item);
        if (cause) item_move(core, instance, LIST_KEPT, &cause->item);
    } else if (cause) {
        item_remove(core, instance, &cause->item);
    }
    follow(core, instance, step, kind, task, cause);
}

void perform_begin(struct core *core, struct instance *instance, struct step *step, enum task_kind kind,
                   struct message *cause) {
    step->cause = cause;
    if (perform_first(core, instance, step, kind))
        perform_follow_first(core, instance, step, kind, step->cause);
}

bool perform_resume(struct core *core, struct instance *instance, struct step *step, struct task *task) {
    if (!task) return run(core, instance, step, TASK_HANDLER, NULL, false);
    step->in.task = task->item.id;
    step->fiber = task->fiber;
    return run(core, instance, step, task->item.kind, task, true);
}

void perform_follow(struct core *core, struct instance *instance, struct step *step, struct task *task) {
    follow(core, instance, step, task->item.kind, task, NULL);
}
