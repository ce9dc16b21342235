/* What the files of the core call of each other. A function that is passed a message takes it, unless the
 * message is const. */
#ifndef STEMMA_CORE_PARTS_H
#define STEMMA_CORE_PARTS_H

#include "core/core.h"
#include "core/monitor/monitor.h"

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
    deque_push(&core->ready, instance);
    core->counts.ready++;
}
/* The same for one that may have a million siblings. */
static inline void core_hatch(struct core *core, struct instance *instance) {
    if (instance_has(instance, INSTANCE_READY)) return;
    instance->flags |= INSTANCE_READY;
    deque_push(&core->brood, instance);
    core->hatched++;
    core->counts.ready++;
}
uint64_t core_random(struct core *core);
/* All that are resident, of which it must make and free none. */
void core_visit(struct core *core, void (*visit)(struct instance *, void *), void *context);

/* post.c: sending. */

/* From an instance, or from the runtime if that is NULL, to `message->to`. */
void post(struct core *core, struct instance *from, struct message *message);
/* Makes it a message from the instance. */
void post_sign(struct instance *from, struct message *message);
/* As `post`, filling in the address first. */
void post_to(struct core *core, struct instance *from, struct place *to, uint64_t incarnation,
             struct message *message);
void post_to_parent(struct core *core, struct instance *from, struct message *message);
/* Passes it on to the worker that has its scope. */
void post_onward(struct core *core, struct message *message);
/* To that of the node with this run. */
void post_to_detective(struct core *core, uint64_t run, struct message *message);
/* `flags` are the reply's. Nothing happens unless the request asks. */
void post_reply(struct core *core, struct instance *from, const struct message *request, uint32_t flags,
                struct bytes value);
/* Turns a message down: an error if it asks, else it is dropped and counted. */
__attribute__((format(printf, 5, 6))) void post_refusal(struct core *core, struct instance *from,
                                                        struct message *message, enum error_code code,
                                                        const char *format, ...);
void post_ended(struct core *core, struct instance *from, struct message *message);
void post_notice(struct core *core, const struct instance *instance, enum notice_kind kind,
                 enum log_level level, struct bytes text, struct bytes fields);
/* An error of the instance's own, with it as the source. It is in core->scratch. */
struct bytes post_own_error(struct core *core, const struct instance *instance, const struct error *error);

/* route.c: from a path to its instance. */
void route(struct core *core, struct message *message);

/* spawn.c: new instances. */

/* The `extra` of a MESSAGE_SPAWN, in core->scratch. */
struct bytes spawn_pack_options(struct core *core, uint32_t attempts, int64_t backoff_ms,
                                size_t private_size);
/* Takes the future too, as the parent's record of the child. */
void spawn_child(struct core *core, struct instance *parent, struct future *child, struct message *message);
/* At the top of a scope, where nothing is, or what may be replaced. */
void spawn_top(struct core *core, struct message *message);
/* A child that its parent has not asked for. */
void spawn_adopted(struct core *core, struct instance *parent, struct message *message);
void spawn_link(struct instance *parent, struct future *child);
/* The start is over, one way or another. */
void spawn_started(struct core *core, struct instance *instance);
void spawn_on_child_ended(struct core *core, struct instance *parent, struct message *message);

/* demand.c: instances that a message creates. */

/* Only the last takes the message. */
enum demand { DEMAND_NONE, DEMAND_CREATED, DEMAND_TAKEN };
/* For a message whose path has nothing at `place`, below a live parent or as a root. */
enum demand demand_create(struct core *core, struct instance *parent, struct place *place,
                          struct message *message);
/* True, taking the message, if it has to wait for the hook that was asked about `place`. */
bool demand_stops(struct core *core, struct instance *parent, struct place *place, struct message *message);
void demand_begin_hook(struct core *core, struct instance *parent, const struct place *place);
/* A hook that has yet to be asked about this child no longer needs to be. */
void demand_on_spawn(struct core *core, struct instance *parent, const struct place *place);
void demand_open_gate(struct core *core, struct instance *parent, const struct place *place);

/* key.c: idempotency keys. */
void key_deliver(struct core *core, struct instance *key, struct message *message);

/* deliver.c: what happens on arrival, before any step. */
void deliver(struct core *core, struct instance *instance, struct message *message);
/* Makes it wait until the start is over. */
void deliver_later(struct core *core, struct instance *instance, struct message *message);
/* False, taking the message, if it is a client's and may not be queued here. */
bool deliver_admits(struct core *core, struct instance *instance, struct message *message);
void deliver_mail(struct core *core, struct instance *instance, struct message *message);
void deliver_watcher(struct core *core, struct instance *instance, struct message *message);
struct message *deliver_find_watcher(struct instance *instance, const struct message *withdrawal);
/* Whether `private` keeps the message out, and the refusal if so. */
bool deliver_is_barred(size_t private_size, const struct message *message);
void deliver_bar(struct core *core, struct message *message);
/* askers.c. The request on this list that a withdrawal means, or NULL. */
struct message *askers_find(struct instance *instance, enum list list, const struct message *withdrawal);
/* While an instance has `askers`, for each item that has joined or left a list. */
void askers_note(struct instance *instance, struct item *item, bool added);
void askers_free(struct extras *extras);
/* True if the withdrawn request was on this list. It takes nothing. */
bool deliver_withdraw_from(struct core *core, struct instance *instance, enum list list,
                           const struct message *withdrawal);
/* Answers a request that will not run, or has `begun`, with `timeout` or `deadlock`. */
void deliver_give_up(struct core *core, struct instance *instance, const struct message *request,
                     enum error_code code, struct bytes cycle, bool begun);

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

/* ending.c */
void ending_begin(struct core *core, struct instance *instance, enum status status, struct bytes value);
void ending_cancel(struct core *core, struct instance *instance);
void ending_terminate(struct core *core, struct instance *instance);
/* Goes on as far as it can. Only in the instance's turn, since it may be absent afterwards. */
void ending_advance(struct core *core, struct instance *instance);
bool ending_can_advance(const struct instance *instance);
/* Whether an ending instance still takes the message. */
bool ending_takes(const struct instance *instance, const struct message *message);
void ending_restart(struct core *core, struct instance *instance);

/* cascade.c */
void cascade_all(struct core *core, struct instance *instance, enum message_kind kind, uint32_t flags);
/* Cancels the children, or terminates them, as the phase says. While INSTANCE_CASCADING there are more. */
void cascade_begin_ending(struct core *core, struct instance *instance);
void cascade_go_on(struct core *core, struct instance *instance);
/* While the store is behind with loading children, their parent waits among core->paused. */
bool cascade_must_pause(const struct core *core, const struct instance *instance);
void cascade_unpause(struct core *core);
/* Keeps the parent's counts of its children. */
void cascade_count(struct instance *instance, const struct future *child, int change);

/* outcome.c: the end itself, and who hears of it. */
void outcome_set(struct core *core, struct instance *instance, enum status status, struct bytes value);
/* With the error that goes with `cancelled`, `terminated` or `lost`. */
void outcome_impose(struct core *core, struct instance *instance, enum status status);
void outcome_publish(struct core *core, struct instance *instance);
void outcome_answer(struct core *core, struct instance *instance, const struct message *watcher);
/* For mail that will never be taken. */
void outcome_turn_down(struct core *core, struct instance *instance, struct message *message);
/* A MESSAGE_ENDED. */
struct message *outcome_notice(struct core *core, enum status status, struct bytes value);
/* Drops all tasks, timers and futures, but for live children. What began a task is set aside. */
void outcome_stop_work(struct core *core, struct instance *instance);
static inline struct message *outcome_of(struct instance *instance) {
    return item_find(instance, LIST_KEPT, ID_OUTCOME);
}

/* tie.c. A tie is a message on LIST_TIES, one at most of each kind for a place. */
static inline uint64_t tie_id(const struct place *place, enum message_kind kind) {
    return item_name(LIST_TIES, place->hash, kind);
}
/* To what the instance observes or subscribes to, so that its end can tell that. */
void tie_add(struct core *core, struct instance *instance, struct place *place, enum message_kind kind);
void tie_drop(struct core *core, struct instance *instance, const struct place *place,
              enum message_kind kind);

/* peer.c: conversations. */
struct message *peer_find(struct instance *instance, const struct place *place);
/* The two sides of a handshake, each before and after. */
void peer_invite(struct core *core, struct instance *instance, struct place *place);
void peer_on_answer(struct core *core, struct instance *instance, struct place *place,
                    const struct message *reply);
void peer_greet(struct core *core, struct instance *instance, const struct message *request);
void peer_answer(struct core *core, struct instance *instance, const struct message *request, bool ok,
                 struct bytes value);
/* Whether this MESSAGE_ENDED ends a conversation. */
bool peer_part(struct core *core, struct instance *instance, const struct message *notice);
void peer_hang_up(struct core *core, struct instance *instance, const struct place *place);
void peer_tell_all(struct core *core, struct instance *instance, enum status status, struct bytes value);
bool peer_is_kin(struct bytes own, struct bytes other);

/* built_in.c. Each of the first three gives nothing, or 0, for a process that is not built in. */
const struct built_in *built_in_at(struct core *core, struct bytes path);
/* Whether anyone may spawn the child at this path. */
bool built_in_adopts(struct core *core, struct bytes path);
/* Whether its root is a mount. */
bool built_in_is_mounted(struct core *core, struct bytes path);
/* For a mount's place with nothing at it. False if it has taken the message. */
bool built_in_mount(struct core *core, struct place *place, struct message *message);
/* For a message that is addressed below a mount. */
void built_in_carry(struct core *core, struct instance *mount, struct message *message);
int built_in_check(const struct version *version, struct bytes path, struct bytes input, bool *memory_only,
                   struct error *error);
void built_in_start(struct core *core, struct instance *instance, struct message *spawn);
void built_in_wake(struct core *core, struct instance *instance);
void built_in_turn(struct core *core, struct instance *instance);
/* Both give false, and take nothing, if it is left to the core. */
bool built_in_deliver(struct core *core, struct instance *instance, struct message *message);
bool built_in_rescue(struct core *core, const struct message *message, enum error_code code);
/* For the process itself: another turn, after those of others; and one at a time, or NEVER_MS. */
void built_in_again(struct core *core, struct instance *instance);
void built_in_set_alarm(struct core *core, struct instance *instance, int64_t due_ms);

/* subscription.c: the consumer's side. */
/* What has come from there and is still in its mail, but for the cause of the running step. */
void subscription_give_back(struct core *core, struct instance *instance, const struct place *place,
                            const struct message *begun);
void subscription_end_all(struct core *core, struct instance *instance);
void subscription_deliver(struct core *core, struct instance *instance, struct message *message);

/* fault.c */
void fault_keep(struct core *core, struct instance *instance, const struct message *cause,
                struct bytes error);
void fault_prune(struct core *core, struct instance *instance);
/* For an instance that has ended: moves its faults to a row of their own, which outlasts its record. */
void fault_bequeath(struct core *core, struct instance *instance);
void fault_redeliver(struct core *core, struct instance *instance, struct message *message);

/* timer.c. A timer is a message on LIST_TIMERS; a due one that has not been taken has no time. */
void timer_add(struct core *core, struct instance *instance, struct message *timer);
void timer_arm(struct core *core, struct instance *instance, struct message *timer);
void timer_clear(struct core *core, struct instance *instance, uint64_t id);
void timer_fire_due(struct core *core);
void timer_fire_own(struct core *core, struct instance *instance);
/* Turns a tick into the message to handle, on LIST_URGENT; NULL if the timer has been cleared. */
struct message *timer_take(struct core *core, struct instance *instance, struct message *tick);

/* errand.c */
/* For the instance, if there is one. Unless `gated`, it does not wait for a commit. */
void errand_post(struct core *core, const struct instance *instance, struct envelope *errand, bool gated);
struct bytes errand_make_key(struct core *core, char key[OUTSIDE_KEY_BYTES + 1]);

/* fetch.c: HTTP calls. */
struct message *fetch_new(struct core *core, const struct fetch *fetch);
/* Makes the next try of a call that is on no list, and of one whose back-off is over. */
void fetch_send(struct core *core, struct instance *instance, struct message *call);
void fetch_again(struct core *core, struct instance *instance, struct message *call);
void fetch_on_answer(struct core *core, struct instance *instance, struct message *answer);
/* Before its calls are dropped. Those that wait for a place are still sent, unless it is terminated. */
void fetch_abandon(struct core *core, struct instance *instance, bool moves);
/* For an instance that has been loaded with tries in flight. */
void fetch_recover(struct core *core, struct instance *instance);
void fetch_describe(struct instance *instance, const struct future *future, struct buffer *out);

/* transaction.c: an instance that is in a transaction, between and around its attempts. */
/* Consumes the signal that has woken the task. */
void transaction_begin(struct core *core, struct instance *instance, struct task *task,
                       struct message *signal);
bool transaction_has_step(const struct instance *instance);
void transaction_take_turn(struct core *core, struct instance *instance);
void transaction_on_answer(struct core *core, struct instance *instance, struct message *answer);
/* Whether the message has to wait. For one that cannot, this may give the attempt up. */
bool transaction_defers(struct core *core, struct instance *instance, const struct message *message);
void transaction_describe(struct instance *instance, struct buffer *out);

/* attempt.c: the step of a transaction. */
void attempt_replay(struct core *core, struct step *step);
/* Around whatever reads the state of an instance that may be in the middle of one. */
void attempt_flip(struct core *core, struct instance *instance);
void attempt_free(struct core *core, struct instance *instance);

/* pressure.c: slowing the senders to a full instance. */
void pressure_hold(struct core *core, struct instance *receiver, const struct message *message);
/* Lets its sender go, if this is the last message that it was held for. */
void pressure_pass(struct core *core, struct instance *receiver, const struct message *message);
void pressure_release(struct core *core, struct instance *receiver);
/* Around a change of its mail. */
static inline void pressure_apply(struct core *core, struct instance *receiver,
                                  const struct message *message) {
    if (UNLIKELY(receiver->mail >= core->options.limits.mailbox)) pressure_hold(core, receiver, message);
}
static inline void pressure_ease(struct core *core, struct instance *receiver) {
    if (UNLIKELY(instance_list(receiver, LIST_HOLDING)) && receiver->mail <= core->options.limits.mailbox / 2)
        pressure_release(core, receiver);
}
void pressure_deliver(struct core *core, struct instance *instance, struct message *message);

/* probe.c: an instance's side of the search for deadlocks. */
bool probe_patrol(struct core *core, bool idle, uint64_t changes);
void probe_suspect(struct core *core, struct instance *instance);
/* Has its waits looked into again. */
void probe_doubt(struct core *core, struct instance *instance);
/* The same for a wait that could not be in a cycle when it began, and now can. */
void probe_reconsider(struct core *core, struct instance *instance, struct task *task);
void probe_acquit(struct core *core, struct instance *instance);
/* For a request that has begun, and cannot be answered until its ending instance has come further. */
void probe_put_off(struct core *core, struct instance *instance, const struct message *request);
/* `instance` is NULL if there is none, and then `gatekeeper` may be the parent that has a gate for it. */
void probe_answer(struct core *core, struct instance *instance, struct instance *gatekeeper,
                  struct message *probe);
void probe_deliver(struct core *core, struct instance *instance, struct message *message);

/* detective.c: the search itself, on the first worker. */
void detective_receive(struct core *core, struct message *message);
void detective_close(struct core *core);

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
/* Once its row has been read or written. That of a record or stub may be carried away at any time. */
static inline void ledger_settle(struct instance *instance) {
    instance->ledger->settled =
        instance->presence != PRESENCE_RECORD && instance->presence != PRESENCE_FORWARD;
}
/* Its columns, but for `change`. */
struct row ledger_row(struct instance *instance);
/* Makes it the last to be evicted. */
void ledger_age(struct core *core, struct instance *instance);
/* For something new at its path, or nothing. If `stored`, its row replaces any that the store may have. */
void ledger_restart(struct core *core, struct instance *instance, bool stored);
void ledger_free(struct core *core, struct instance *instance);

/* image.c: an instance's stored form. */
/* Appends all of it, or what has changed since the last call. */
void image_write(struct instance *instance, bool whole, struct buffer *out);
int image_read(struct core *core, struct instance *instance, struct bytes body, struct error *error);
/* Replaces the instance with what its stored form gives. */
void image_verify(struct core *core, struct instance *instance);

/* journal.c */

/* History keeps this many entries. A snapshot waits for as many, or for more between commits. */
enum { JOURNAL_KEPT_ENTRIES = 100, JOURNAL_BUSY_ENTRIES = 4096 };
/* A short entry may stand for a step that has built much, which a snapshot would spare a replay. */
enum { JOURNAL_HEAVY_STEP_BYTES = 64 << 10, JOURNAL_ALLOCATED_PER_BYTE = 4 };
void journal_pack(struct buffer *out, const struct entry *entry);
void journal_append(struct core *core, struct instance *instance, const struct entry *entry);
bool journal_read(struct bytes *journal, struct entry *entry);
/* Takes a snapshot if nothing waits, and the journal has at least this many entries and has outgrown it. */
void journal_consider(struct core *core, struct instance *instance, uint64_t entries);
/* Makes `snapshot` and the entries `since` it the instance's history, after the last of those `before`. */
void journal_rebase(struct core *core, struct instance *instance, struct bytes before, struct bytes snapshot,
                    uint64_t next_id, struct bytes since);
/* Replaces a larger value with a text in `room`. The format takes its size. */
void journal_abridge(struct bytes *value, size_t most_bytes, const char *format, struct buffer *room);
/* Passes over one entry, and gives it unread. */
struct bytes journal_skip(struct bytes *journal);
static inline struct bytes journal_to_replay(const struct ledger *ledger) {
    return (struct bytes){buffer_bytes(&ledger->journal).data + ledger->replay_from,
                          ledger->journal.size - ledger->replay_from};
}
/* Nothing may wait. An instance that is not awake gets an empty state. */
void journal_snapshot(struct core *core, struct instance *instance);

/* replay.c: a mind made again from a journal. */
struct replay {
    struct version *version;
    struct mind mind;
    uint64_t next_id;
    struct item_index fibers;
    bool partial; /* It stops short of the present. */
    uint64_t failed_step;
    bool raised;          /* In that step. */
    uint64_t traced_step; /* If not 0, the replay ends with this one, whose trace it keeps. */
    struct buffer trace;
};
/* Holds the version. Whatever it gives, the replay must be adopted or freed. */
int replay_open(struct core *core, struct replay *replay, struct version *version, struct bytes snapshot,
                uint64_t next_id, struct error *error);
/* Fills in a step of this mind and version. */
void replay_prepare(struct core *core, struct instance *instance, struct replay *replay, struct step *step,
                    enum step_kind kind);
/* An error says which step went differently. */
int replay_run(struct core *core, struct instance *instance, struct replay *replay, struct bytes journal,
               struct error *error);
/* Makes the replayed mind that of the instance, which is asleep, and so passes on the hold on the version. */
void replay_adopt(struct core *core, struct instance *instance, struct replay *replay);
struct fiber *replay_fiber(const struct replay *replay, const struct task *task);
void replay_free(struct core *core, struct replay *replay);

/* move.c: stores are known by their numbers, as in struct row. */
/* -1 if this node has none of that name. */
int move_find_store(const struct core *core, struct bytes name);
static inline uint8_t move_store_of(const struct instance *instance) {
    return instance->ledger ? instance->ledger->store : 0;
}
const char *move_store_name(const struct core *core, const struct instance *instance);
/* For its next row. True if that is a change. What is not durable, or has no store, goes in the main one. */
bool move_bind(struct instance *instance, int store);
int move_check_root(const struct core *core, const struct version *version, struct error *error);
void move_deliver(struct core *core, struct instance *instance, struct message *message);
void move_carry(struct core *core, struct message *message);

/* upgrade.c */
void upgrade_deliver(struct core *core, struct instance *instance, struct message *message);
void upgrade_automatically(struct core *core, struct instance *instance);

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

/* describe.c: answers for people. */
void describe(struct core *core, struct instance *instance, struct message *message);
void describe_faults(struct instance *instance, struct buffer *out);
void describe_step(const struct entry *entry, struct buffer *out);

/* change.c: for those who watch. Call them only if change_is_wanted. */
static inline bool change_is_wanted(const struct core *core) {
    return UNLIKELY(watchlist_is_active(core->options.watchlist, core->now_ms));
}
void change_status(struct core *core, struct instance *instance, enum status status);
void change_step(struct core *core, struct instance *instance, struct entry entry);

#endif
