/* What the core and the engine ask of whatever acts on the world. An errand is an envelope whose `to` is the
 * instance that it is for. It leaves once its cause is on disk, and gets exactly one answer, or none if
 * errand_is_answered says so. */
#ifndef STEMMA_CORE_OUTSIDE_H
#define STEMMA_CORE_OUTSIDE_H

#include "core/message.h"
#include "core/step.h"

/* The errands, and their answers, which have the same `to`, `to_incarnation`, `scope` and `ref`:
 *
 * MESSAGE_FETCH    number: an order. name: the idempotency key. time: the timeout. payload: the request,
 *                  {method, url, idempotent, headers, query, form?, body?, json?, json_secrets?}. Its lists
 *                  hold [name, text], and a text that is a secret is [its name, its format].
 * MESSAGE_FETCHED  payload: the response, or without MESSAGE_OK an error. number: the status, or 0.
 *                  extra: the error's message. MESSAGE_TRY_AGAIN allows another try, after at least `time`.
 *                  With MESSAGE_INTERIM it is no answer yet, and its number is the news.
 *
 * MESSAGE_TRANSACTION  number: a verb. extra: the attempt's key. name: a database.
 * MESSAGE_TRANSACTED   number: a finding. extra: the key.
 * MESSAGE_UNMARK       extra: a key, whose marker the database `name` no longer needs.
 *
 * MESSAGE_EXCHANGE   name: a bridge. payload: its request. time: a pause before it. number: how long the far
 *                    side may take. Without MESSAGE_ASKS the node does not wait for the answer, which is then
 *                    interim. MESSAGE_WATCHES says that replies are due.
 * MESSAGE_EXCHANGED  payload: the answer. extra: the far side's rights here. Without MESSAGE_OK the payload
 * is why not, number a code, and MESSAGE_TRY_AGAIN says that nothing has arrived. */

/* A try may have to wait for a place at its host. If it has MESSAGE_NEEDS_LEAVE, the core hears of that and
 * stores it as unsent, so it may then leave only after FETCH_GO, which follows the commit that takes that
 * back. */
#define MESSAGE_NEEDS_LEAVE MESSAGE_FROM_DURABLE
enum fetch_news { FETCH_WAITS, FETCH_HAS_PLACE };
enum fetch_order {
    FETCH_SEND,
    FETCH_GO, /* This and the next have only the key, and do nothing to a try that has left. */
    FETCH_WITHDRAW,
    FETCH_HOLD, /* The node is about to stop: from now on each try that needs leave waits, and hears of no
                   place. */
};

/* On the first statement of an attempt. */
#define MESSAGE_OPENS MESSAGE_INVITED

enum sql_finding {
    SQL_ANSWERED,  /* payload: as step_ask says. name: why, if that is because a database is down. */
    SQL_DELAYED,   /* Nothing was done, and the same errand may work later. name: why. */
    SQL_DOUBTFUL,  /* The commit's answer was lost. */
    SQL_COMMITTED, /* payload: what the marker holds. */
    SQL_ABORTED,
};

enum { OUTSIDE_KEY_BYTES = 32 };

static inline bool errand_is_answered(const struct envelope *errand) {
    return (errand->kind == MESSAGE_FETCH && errand->number == FETCH_SEND) ||
           (errand->kind == MESSAGE_EXCHANGE && errand->flags & MESSAGE_ASKS) ||
           (errand->kind == MESSAGE_TRANSACTION && errand->number != SQL_ROLLBACK);
}

/* Any thread may call these, also with the engine's lock, and but for `attend` and `stop`. */
struct outside {
    /* False if the errand waits for `attend`. */
    bool (*take)(struct outside *, const struct envelope *errand);
    /* If given, it follows the errands of a commit, which may wait for it. Without the engine's lock: the
     * thread that it wakes often takes the caller's core, and would soon want that lock. */
    void (*set_off)(struct outside *);
    /* Answers one errand that waits for it, on the thread that runs the clock. */
    void (*attend)(struct outside *);
    bool (*has_database)(const struct outside *, struct bytes name);
    bool (*has_bridge)(const struct outside *, struct bytes name);
    /* Appends the MESSAGE_UNMARK errands that it has not finished. */
    void (*owed)(struct outside *, struct buffer *envelopes);
    /* The node with this run has left the cluster, or been buried. May be NULL. */
    void (*bereave)(struct outside *, uint64_t run);
    /* Blocks until it will answer nothing more. If `tidy`, it first spends a moment on what it owes. */
    void (*stop)(struct outside *, bool tidy);
};

#endif
