/* Choosing a step, running it, and applying what it has asked for. */
#ifndef STEMMA_CORE_PARTS_RUNNING_H
#define STEMMA_CORE_PARTS_RUNNING_H

#include "core/parts.h"

/* turn.c: which step is next. */
void turn_take(struct core *core, struct instance *instance);
bool turn_has_step(const struct instance *instance);
/* Takes what ends a task's wait. */
void turn_take_signal(struct core *core, struct instance *instance, struct message *message);
/* Before running its code. False if it has stalled instead. */
bool turn_wake(struct core *core, struct instance *instance);

/* perform.c: running a step, and what follows from how it ended. */
static inline void perform_clear_scratch(struct core *core) {
    buffer_recycle(&core->value);
    core->traceback.size = core->observed.size = core->awaited.size = 0;
}
void perform_prepare(struct core *core, struct instance *instance, struct step *step, enum step_kind kind);
/* Runs a prepared step of a new task, which `cause` begins. That is on a list, and is consumed. */
void perform_begin(struct core *core, struct instance *instance, struct step *step, enum task_kind kind,
                   struct message *cause);
/* Its two halves, for a cause that may be made only once the step has run. */
bool perform_first(struct core *core, struct instance *instance, struct step *step, enum task_kind kind);
void perform_follow_first(struct core *core, struct instance *instance, struct step *step,
                          enum task_kind kind, struct message *cause);
/* The two halves of the same for a task that waits, which is NULL if no code is to run. The first gives
 * false if the instance has stalled; otherwise the caller consumes what it woke for, and calls the second. */
bool perform_resume(struct core *core, struct instance *instance, struct step *step, struct task *task);
void perform_follow(struct core *core, struct instance *instance, struct step *step, struct task *task);
/* The rest of perform_resume, for a step that has been run. */
bool perform_keep(struct core *core, struct instance *instance, struct step *step, struct task *task);
/* The same for a handler that has returned in its first step. */
void perform_keep_handler(struct core *core, struct instance *instance, struct step *step);
/* Just runs it. */
void perform_execute(struct core *core, struct step *step);

/* query.c: steps that only read. */
void query_answer(struct core *core, struct instance *instance, struct message *message);
/* Runs `when:summary`. False if that has raised. */
bool query_summary(struct core *core, struct instance *instance, struct bytes summary, struct bytes *value);

/* trouble.c: errors that people must hear of. */
/* Appends the message of a packed error. */
void trouble_explain(struct bytes error, struct buffer *out);
/* With the traceback of the step that has just run. */
void trouble_report(struct core *core, struct instance *instance, enum notice_kind kind, struct bytes error);
void trouble_stall(struct core *core, struct instance *instance, struct bytes error);
void trouble_unstall(struct core *core, struct instance *instance);

/* direct.c: the core's side of direct calls and mail. */
/* How many messages may follow directly on this one, which is about to be taken. */
uint32_t direct_mail_allowed(const struct core *core, const struct instance *instance,
                             const struct message *first);
/* How many calls may follow on this reply, with which its task is about to go on. */
uint32_t direct_calls_allowed(const struct core *core, const struct instance *instance,
                              const struct task *task, const struct future *future,
                              const struct message *reply);
/* For a step that has stalled after direct calls: has the future and its reply stand for the last of them. */
void direct_stand_in(struct core *core, struct instance *instance, const struct step *step,
                     struct future *future, struct message *reply);

/* step.c. Adds it to the step's hash, and gives its id. */
uint64_t step_note_request(struct step *step, const struct request *request, const struct place *place);

/* effects.c: the other side of step.h. */
void effects_apply(struct core *core, struct instance *instance, struct step *step);
void effects_discard(struct core *core, struct step *step);
void effects_drop_endings(struct core *core, struct step *step);
/* Of all that a step did, once it has ended. */
uint32_t effects_hash(const struct step *step);

/* mind.c: an instance in the machine. */
/* Keeps a version loaded. */
int mind_hold(struct core *core, struct version *version, struct error *error);
void mind_release(struct core *core, struct version *version);
int mind_rebuild(struct core *core, struct instance *instance, struct error *error);
static inline int mind_wake(struct core *core, struct instance *instance, struct error *error) {
    return LIKELY(instance_has(instance, INSTANCE_AWAKE)) ? 0 : mind_rebuild(core, instance, error);
}
void mind_sleep(struct core *core, struct instance *instance);
void mind_sweep(struct core *core, bool all);
static inline struct program *mind_program(const struct core *core, const struct version *version) {
    return version->loaded[core->options.index].program;
}

#endif
