/* A queue. A letter waits in the backlog, which is in pages, until it is first given out; from then on it is
 * a loan, which is an item, until it is finished or buried. So only looking for the next letter ever waits
 * for the store. Threads: the worker of the instance. */
#ifndef STEMMA_BROKER_QUEUE_H
#define STEMMA_BROKER_QUEUE_H

#include <glib.h>

#include "broker/parts.h"

/* How far the backlog is known to hold nothing for a selector. Letters never come back into it. */
struct sieve {
    struct link spare;
    uint64_t key, cursor, stored_cursor;
    struct selector *selector;
    struct buffer text;
    uint32_t users;
    GHashTable *local_cursors; /* For a queue whose locality is "only": the same by node, */
    uint64_t layout;           /* as long as this is the locality_layout. */
};

/* A subscription, or with no key a single take. */
struct consumer {
    struct link link, hungry;
    uint64_t key;
    const struct message *subscription; /* Of an instance. */
    uint64_t run;                       /* Of a client. */
    struct sieve *sieve;
    struct link *loans, *takes;
    uint32_t prefetch, held;
    uint64_t starved; /* The last turn that had nothing for it. */
    bool active;
};

struct take {
    struct link link, fed;
    struct message *ask;
    struct consumer *consumer;
    struct buffer answer;
    int64_t lease_ms; /* 0 for a subscription's or a transaction's. */
    uint32_t left, slot;
    bool stored; /* Its answer so far, in a holding. */
};

/* A transaction, as far as it concerns this queue. */
struct enlistment {
    uint64_t incarnation;
    struct link *loans;
};

/* Stored, as are the marks: only ever add to these. */
enum loan_state {
    LOAN_BACK,    /* It goes ahead of the backlog. */
    LOAN_RESTING, /* Until its back-off is over. It counts against its consumer's prefetch, or the next's. */
    LOAN_PUSHED,  /* To an instance, which is sure to reply. */
    LOAN_LENT,    /* To a client's subscription. */
    LOAN_LEASED,
    LOAN_ENLISTED,
};
enum loan_mark {
    LOAN_ACKED = 1 << 0, /* This and the next say what a commit does. */
    LOAN_NACKED = 1 << 1,
    LOAN_GRACE = 1 << 2, /* Its receipt is good until it is given out again. */
};

struct loan {
    struct message *item; /* payload: the letter. extra: the reply. from: the transaction, or the instance. */
    uint64_t id, holder;  /* The key of its consumer, who may be gone, or 0. */
    struct consumer *consumer;
    struct link held, joined;
    enum loan_state state;
    uint32_t marks, attempt, failures, slot;
};

struct queue {
    struct destination at;
    int64_t depth, bytes; /* Of all unfinished letters. */
    int64_t producers;

    GPtrArray *sheets;
    struct link *changed_sheets;
    struct heap expiries; /* Of sheets. */
    int64_t backlog;
    struct sieve everything;
    GHashTable *sieves;
    struct link *spare_sieves;
    size_t spare_count;

    GHashTable *loans, *enlistments;
    GTree *back, *resting;
    struct heap dues; /* Of loans. */
    int64_t pushed;
    int64_t strays_out;                      /* Loans of single takes. */
    int64_t orphans_pushed, orphans_resting; /* Loans with no consumer. */

    GHashTable *consumers;
    struct link *active, *backups, *singles, *hungry;
    int64_t active_count, backup_count, single_count, client_count;
    struct link *fed;
    struct heap waits; /* Of takes. */
    struct link *jobs;

    uint32_t doubts; /* Transactions that may have ended with a restart, and have yet to say. */
    uint64_t turns, layout;
    int budget; /* Letters that this turn may still look at. */
    bool later; /* This turn has left work for another. */
    bool closing;
    bool published;       /* It is under a topic. */
    bool owned, orphaned; /* By a connection; by one of a run that has ended. */
};

/* Letters that could be given out now. */
static inline int64_t queue_waiting(const struct queue *queue) {
    return queue->backlog + g_tree_nnodes(queue->back);
}

static inline int compare_numbers(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

/* queue.c */
/* A lone node's clients do not outlast its queues' memory, so their asks are no items. */
static inline bool queue_stores_ask(const struct queue *queue, const struct message *ask) {
    return ask->from || queue->at.core->options.roster;
}
/* For an ask that is answered later. The second leaves it to the caller again. */
void queue_keep_ask(struct queue *queue, struct message *ask);
struct message *queue_release_ask(struct queue *queue, struct message *ask);
/* It is answered `ended` if the queue is `ending`; otherwise the queue is only leaving memory. */
void queue_abandon_ask(struct queue *queue, struct message *ask, bool ending);

/* backlog.c */
enum found { FOUND, FOUND_NONE, FOUND_LATER };
void backlog_restore(struct queue *queue);
void backlog_close(struct queue *queue);
void backlog_seal(struct queue *queue);
/* Gives it its id. */
void backlog_append(struct queue *queue, struct letter *letter);
/* Moves the cursor to the first letter from there on that matches, which lasts until the next change. */
enum found backlog_seek(struct queue *queue, uint64_t *cursor, const struct selector *selector, uint64_t node,
                        struct letter *letter);
void backlog_remove(struct queue *queue, const struct letter *letter);
void backlog_expire(struct queue *queue);
/* Of all of it, unread. */
void backlog_purge(struct queue *queue);
/* Of its first letter, or of one just before that. */
int64_t backlog_oldest_ms(struct queue *queue);

/* sieve.c */
void sieve_restore(struct queue *queue, const struct message *kept);
int sieve_hold(struct queue *queue, struct bytes text, struct sieve **held, struct error *error);
void sieve_release(struct queue *queue, struct sieve *sieve);
void sieve_free(void *pointer);
void sieve_forget_nodes(struct sieve *sieve);
enum found sieve_seek(struct queue *queue, struct sieve *sieve, struct letter *letter);
/* Among the letters that this node may have. */
enum found sieve_seek_local(struct queue *queue, struct sieve *sieve, uint64_t node, struct letter *letter);

/* intake.c: letters coming in, and going out for good. */
void intake_put(struct queue *queue, struct message *message);
/* Those that wait for room. */
void intake_admit(struct queue *queue);
/* Drops the oldest, if it is to. False if that has to go on in another turn. */
bool intake_trim(struct queue *queue);
/* These three settle the accounts and the caller, and leave the letter where it is. `error` may be empty. */
void intake_finish(struct queue *queue, const struct letter *letter, struct bytes reply);
void intake_bury(struct queue *queue, const struct letter *letter, enum reason reason, struct bytes error);
void intake_forget(struct queue *queue, const struct letter *letter, const char *why);
/* Whether it has expired, or its caller has given up. */
bool intake_is_stale(struct queue *queue, const struct letter *letter);
void intake_withdraw(struct queue *queue, struct message *call, const struct message *withdrawal);

/* loan.c */
static inline struct letter loan_letter(const struct loan *loan) {
    return letter_read(message_payload(loan->item));
}
static inline struct loan *loan_find(const struct queue *queue, uint64_t id) {
    return g_hash_table_lookup(queue->loans, &id);
}
static inline bool loan_is_out(const struct loan *loan) { return loan->state >= LOAN_PUSHED; }
/* After the consumers. */
void loan_restore(struct queue *queue, struct message *item);
/* Out of the backlog. It must be given a state next. */
struct loan *loan_new(struct queue *queue, const struct letter *letter);
/* The consumer may be NULL; `due_ms` counts for a lease and a rest. */
void loan_move(struct queue *queue, struct loan *loan, enum loan_state state, struct consumer *consumer,
               int64_t due_ms);
/* Lets go of its consumer, and goes on as it is. */
void loan_orphan(struct queue *queue, struct loan *loan);
/* Gives an instance that subscribes again the loans that it is still working on. */
void loan_reclaim(struct queue *queue, struct consumer *consumer);
void loan_push(struct queue *queue, struct loan *loan, struct consumer *consumer);
/* `from` is a message of the transaction's. */
void loan_enlist(struct queue *queue, struct loan *loan, const struct message *from);
void loan_set_reply(struct queue *queue, struct loan *loan, struct bytes reply);
void loan_fail(struct queue *queue, struct loan *loan, struct bytes error, bool rests);
/* These three free it. */
void loan_finish(struct queue *queue, struct loan *loan, struct bytes reply);
void loan_bury(struct queue *queue, struct loan *loan, enum reason reason, struct bytes error);
void loan_drop(struct queue *queue, struct loan *loan);
void loan_fire_due(struct queue *queue);
/* By id; the caller frees the list. Unless `all`, only those that are not out. */
GList *loan_list(struct queue *queue, bool all);

/* verdict.c: what consumers and transactions say of loans. */
void verdict_on_reply(struct queue *queue, struct message *reply);
void verdict_on_receipt(struct queue *queue, struct message *ask, const struct broker_request *request);
void verdict_settle(struct queue *queue, uint64_t transaction, bool commits);
/* Asks each transaction that has loans whether it has outlasted a restart. */
void verdict_inquire(struct queue *queue);

/* consumer.c */
static inline struct consumer *consumer_find(const struct queue *queue, uint64_t key) {
    return g_hash_table_lookup(queue->consumers, &key);
}
void consumer_restore_all(struct queue *queue);
void consumer_subscribe(struct queue *queue, struct message *ask);
void consumer_unsubscribe(struct queue *queue, uint64_t key);
/* Makes as many active as may be. */
void consumer_balance(struct queue *queue);
/* Call it when it may have come to want a letter. */
void consumer_rouse(struct queue *queue, struct consumer *consumer);
int64_t consumer_prefetch(const struct queue *queue, const struct consumer *consumer);
bool consumer_wants(const struct queue *queue, const struct consumer *consumer);
/* For a single take. */
int consumer_add_single(struct queue *queue, const struct broker_request *request, struct consumer **added,
                        struct error *error);
void consumer_drop_single(struct queue *queue, struct consumer *consumer);
/* Lets go of the clients of nodes that have gone. */
void consumer_bereave(struct queue *queue);
/* Frees all. If it is `ending`, takes are told so. */
void consumer_close_all(struct queue *queue, bool ending);

/* take.c */
void take_begin(struct queue *queue, struct message *ask);
/* With what it has got. A single take's consumer goes with it. */
void take_answer(struct queue *queue, struct take *take);
void take_abandon(struct queue *queue, struct take *take, bool ending);
/* False if there is no such take. */
bool take_withdraw(struct queue *queue, const struct message *withdrawal);
void take_seal_all(struct queue *queue);

/* dispatch.c */
/* Gives letters out. */
void dispatch_serve(struct queue *queue);
/* Answers the takes that have something, or have waited long enough. */
void dispatch_answer(struct queue *queue);
void dispatch_pack(struct queue *queue, const struct letter *letter, uint32_t attempt, struct buffer *out);

/* job.c: what an operator asks of all that waits. */
void job_begin(struct queue *queue, struct message *ask);
void job_run_all(struct queue *queue);
void job_close_all(struct queue *queue, bool ending);
void job_purge(struct queue *queue, struct message *ask);

/* The size at which an answer takes no more letters. */
enum { QUEUE_ANSWER_BYTES = 8 << 20 };

#endif
