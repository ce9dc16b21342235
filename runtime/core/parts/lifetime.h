/* How an instance begins and ends, and what it leaves. */
#ifndef STEMMA_CORE_PARTS_LIFETIME_H
#define STEMMA_CORE_PARTS_LIFETIME_H

#include "core/parts.h"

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

/* fault.c */
void fault_keep(struct core *core, struct instance *instance, const struct message *cause,
                struct bytes error);
void fault_prune(struct core *core, struct instance *instance);
/* For an instance that has ended: moves its faults to a row of their own, which outlasts its record. */
void fault_bequeath(struct core *core, struct instance *instance);
void fault_redeliver(struct core *core, struct instance *instance, struct message *message);

#endif
