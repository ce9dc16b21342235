/* What the files of the core call of each other. A function that is passed a message takes it, unless the
 * message is const. */
#ifndef STEMMA_CORE_PARTS_H
#define STEMMA_CORE_PARTS_H

#include "core/core.h"

/* A buffer of pointers to instances. */
static inline struct instance **instances_of(const struct buffer *buffer) {
    return (struct instance **)(void *)buffer->data;
}
static inline size_t instances_count(const struct buffer *buffer) { return buffer->size / sizeof(void *); }
static inline void instances_add(struct buffer *buffer, struct instance *instance) {
    buffer_append(buffer, &instance, sizeof(void *));
}

/* Has core_work look at the instance. */
static inline void core_ready(struct core *core, struct instance *instance) {
    if (instance_has(instance, INSTANCE_READY)) return;
    instance->flags |= INSTANCE_READY;
    instance->next_ready = NULL;
    *(core->first_ready ? &core->last_ready->next_ready : &core->first_ready) = instance;
    core->last_ready = instance;
}
uint64_t core_random(struct core *core);

/* post.c: sending. */

/* From an instance, or from the runtime if that is NULL, to `message->to`. */
void post(struct core *core, struct instance *from, struct message *message);
/* The same, filling in the address first. */
void post_to(struct core *core, struct instance *from, struct place *to, uint64_t incarnation,
             struct message *message);
void post_to_parent(struct core *core, struct instance *from, struct message *message);
/* Passes it on to the worker that has its scope. */
void post_onward(struct core *core, struct message *message);
void post_to_detective(struct core *core, struct message *message);
/* `flags` are the reply's. Nothing happens unless the request asks. */
void post_reply(struct core *core, struct instance *from, const struct message *request, uint32_t flags,
                struct bytes value);
/* Turns a message down: an error if it asks, else it is dropped and counted. */
__attribute__((format(printf, 5, 6))) void post_refusal(struct core *core, struct instance *from,
                                                        struct message *message, enum error_code code,
                                                        const char *format, ...);
void post_ended(struct core *core, struct instance *from, struct message *message);
void post_notice(struct core *core, const struct instance *instance, enum notice_kind kind, enum log_level level,
                 struct bytes text, struct bytes fields);
/* An error of the instance's own, with it as the source. It is in core->scratch. */
struct bytes post_own_error(struct core *core, const struct instance *instance, const struct error *error);

/* route.c: from a path to its instance. */
void route(struct core *core, struct message *message);

/* spawn.c: new instances, on demand too. */
void spawn_deliver(struct core *core, struct instance *parent, struct message *message);
/* For a message whose path has nothing at `place`, below a live parent or as a root. Gives true, and does
 * not take the message, if there now is an instance. */
bool spawn_missing(struct core *core, struct instance *parent, struct place *place, struct message *message);
/* True, taking the message, if it has to wait for the hook that was asked about `place`. */
bool spawn_gate_stops(struct core *core, struct instance *parent, struct place *place, struct message *message);
struct message *spawn_gate(struct instance *parent, const struct place *place);
void spawn_open_gate(struct core *core, struct instance *parent, const struct place *place);
void spawn_link(struct core *core, struct instance *parent, struct future *child);
/* The start is over, one way or another. */
void spawn_started(struct core *core, struct instance *instance);
void spawn_on_child_ended(struct core *core, struct instance *parent, struct message *message);

/* deliver.c: what happens on arrival, before any step. */
void deliver(struct core *core, struct instance *instance, struct message *message);
void deliver_mail(struct core *core, struct instance *instance, struct message *message);
void deliver_watcher(struct core *core, struct instance *instance, struct message *message);
/* Whether `private` keeps the message out. */
bool deliver_is_barred(size_t private_size, const struct message *message);
/* True if the withdrawn request was on this list. It takes nothing. */
bool deliver_withdraw_from(struct core *core, struct instance *instance, enum list list,
                           const struct message *withdrawal);
/* Answers a request that will not run, or has `begun`, with `timeout` or `deadlock`. */
void deliver_give_up(struct core *core, struct instance *instance, const struct message *request,
                     enum error_code code, struct bytes cycle, bool begun);

/* turn.c: which step is next. False if the instance has nothing to do. */
bool turn_take(struct core *core, struct instance *instance);
bool turn_has_work(struct instance *instance);

/* perform.c: running a step, and what follows from how it ended. */
void perform_prepare(struct core *core, struct instance *instance, struct step *step, enum step_kind kind);
/* Runs a prepared step of a new task, which `cause` begins. That is on a list, and is consumed. */
void perform_begin(struct core *core, struct instance *instance, struct step *step, enum task_kind kind,
                   struct message *cause);
/* The same for a task that waits. `trigger` may be NULL, and so may the task if no code is to run. */
void perform_resume(struct core *core, struct instance *instance, struct step *step, struct task *task,
                    struct message *trigger);
void perform_query(struct core *core, struct instance *instance, struct message *message);
void perform_stall(struct core *core, struct instance *instance, struct bytes error);
void perform_unstall(struct core *core, struct instance *instance);
void perform_drop_task(struct core *core, struct instance *instance, struct task *task);

/* effects.c: the other side of step.h. */
void effects_apply(struct core *core, struct instance *instance, struct step *step);
void effects_discard(struct core *core, struct step *step);
void effects_drop_endings(struct core *core, struct step *step);
/* Of all that a step did, once it has ended. */
uint32_t effects_hash(const struct step *step);

/* ending.c */
void ending_begin(struct core *core, struct instance *instance, enum status status, struct bytes value);
void ending_cancel(struct core *core, struct instance *instance);
void ending_terminate(struct core *core, struct instance *instance);
/* Goes on as far as it can. The instance may be gone afterwards: then it gives false. */
bool ending_advance(struct core *core, struct instance *instance);
/* Whether an ending instance still takes the message. */
bool ending_takes(const struct instance *instance, const struct message *message);
void ending_restart(struct core *core, struct instance *instance);
void ending_cascade(struct core *core, struct instance *instance, enum message_kind kind, uint32_t flags);

/* outcome.c: the end itself, and who hears of it. */
void outcome_set(struct core *core, struct instance *instance, enum status status, struct bytes value);
/* With the error that goes with `cancelled`, `terminated` or `lost`. */
void outcome_impose(struct core *core, struct instance *instance, enum status status);
void outcome_publish(struct core *core, struct instance *instance);
void outcome_answer(struct core *core, struct instance *instance, const struct message *watcher);
/* A MESSAGE_ENDED. */
struct message *outcome_notice(struct core *core, enum status status, struct bytes value);
/* Drops all tasks, and answers or drops all mail. */
void outcome_clear_work(struct core *core, struct instance *instance);

/* peer.c: conversations. */
struct message *peer_find(struct instance *instance, const struct place *place);
void peer_add(struct core *core, struct instance *instance, struct place *place, uint64_t incarnation, bool durable);
void peer_remove(struct core *core, struct instance *instance, const struct place *place);
void peer_hang_up(struct core *core, struct instance *instance, const struct place *place);
/* The incarnation that a message to this path is bound to, or 0. */
uint64_t peer_incarnation(struct instance *instance, const struct place *place);
bool peer_is_kin(const struct instance *instance, struct bytes path);

/* fault.c */
void fault_keep(struct core *core, struct instance *instance, struct message *cause, struct bytes error);
void fault_prune(struct core *core, struct instance *instance);
void fault_redeliver(struct core *core, struct instance *instance, struct message *message);

/* timer.c. A timer is a message on LIST_TIMERS; a due one that has not been taken has no time. */
void timer_add(struct core *core, struct instance *instance, struct message *timer);
void timer_arm(struct core *core, struct instance *instance, struct message *timer);
void timer_disarm(struct core *core, struct instance *instance, struct message *timer);
void timer_clear(struct core *core, struct instance *instance, uint64_t id);
void timer_fire_due(struct core *core);
/* Turns a tick into the message to handle, on LIST_URGENT; NULL if the timer has been cleared. */
struct message *timer_take(struct core *core, struct instance *instance, struct message *tick);

/* pressure.c: slowing the senders to a full instance. */
void pressure_apply(struct core *core, struct instance *receiver, const struct message *message);
void pressure_release(struct core *core, struct instance *receiver);
void pressure_deliver(struct core *core, struct instance *instance, struct message *message);

/* probe.c: an instance's side of the search for deadlocks. */
void probe_suspect(struct core *core, struct instance *instance);
void probe_acquit(struct core *core, struct instance *instance);
/* `instance` is NULL if there is none, and then `gatekeeper` may be the parent that has a gate for it. */
void probe_answer(struct core *core, struct instance *instance, struct instance *gatekeeper, struct message *probe);
void probe_deliver(struct core *core, struct instance *instance, struct message *message);
void probe_report_full(struct core *core, struct instance *receiver);

/* ledger.c: what to store, and when to evict. */
struct ledger *ledger_of(struct instance *instance);
void ledger_mark(struct core *core, struct instance *instance);
static inline void ledger_touch(struct core *core, struct instance *instance) {
    if (!instance_has(instance, INSTANCE_DIRTY)) ledger_mark(core, instance);
}
/* For a change that matters only to a durable instance. */
static inline void ledger_note(struct core *core, struct instance *instance) {
    if (instance_is_durable(instance)) ledger_touch(core, instance);
}
/* Makes it the last to be evicted. */
void ledger_age(struct core *core, struct instance *instance);
void ledger_free(struct core *core, struct instance *instance);

/* image.c: an instance's stored form. */
void image_write(struct instance *instance, bool whole, bool stored, struct buffer *out);
int image_read(struct core *core, struct instance *instance, struct bytes body, struct error *error);
/* Replaces the instance with what its stored form gives. */
void image_verify(struct core *core, struct instance *instance);

/* journal.c */
void journal_append(struct core *core, struct instance *instance, const struct entry *entry);
bool journal_read(struct bytes *journal, struct entry *entry);
/* Takes a snapshot if nothing waits, and the journal has at least this many entries and has outgrown it. */
void journal_consider(struct core *core, struct instance *instance, uint64_t entries);
/* Nothing may wait. An instance that is not awake gets an empty state. */
void journal_snapshot(struct core *core, struct instance *instance);

/* mind.c: an instance in the machine. */
int mind_wake(struct core *core, struct instance *instance, struct error *error);
void mind_sleep(struct core *core, struct instance *instance);
void mind_sweep(struct core *core, bool all);
static inline struct program *mind_program(const struct core *core, const struct version *version) {
    return version->loaded[core->options.index].program;
}

/* describe.c: answers for people. */
void describe(struct core *core, struct instance *instance, struct message *message);

#endif
