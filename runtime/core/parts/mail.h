/* The way of a message, from its sender to its receiver's lists. */
#ifndef STEMMA_CORE_PARTS_MAIL_H
#define STEMMA_CORE_PARTS_MAIL_H

#include "core/parts.h"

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

#endif
