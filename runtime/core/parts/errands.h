/* What an instance has the outside do: HTTP calls and SQL. */
#ifndef STEMMA_CORE_PARTS_ERRANDS_H
#define STEMMA_CORE_PARTS_ERRANDS_H

#include "core/parts.h"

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

#endif
