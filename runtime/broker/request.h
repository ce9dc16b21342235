/* What a client asks of a queue, a topic or a transaction, and what it is given. Nothing here waits, so a
 * connection can have any number of asks open. Those for one path take effect in the order asked; those of a
 * transaction do among themselves, so wait for its commit's answer before an ask that must come after it.
 * An answer comes once what it says is on disk. Threads: any.
 *
 * The rest is done with plain asks:
 *  - ASK_START with the properties as its payload makes a queue, also one under a topic (`exists` if it is
 *    there); ASK_TERMINATE ends it.
 *  - A connection's own queue, for replies or for a subscription to a topic, is one with a fresh name,
 *    after BROKER_OWNED, and {dead_letter = false}. Under a topic it takes a `selector`.
 *  - ASK_INSPECT's `state` is {properties, depth (all unfinished messages), waiting, unfinished (those
 *    given out or backing off), bytes, oldest? (its age in seconds), consumers, backups, and the totals
 *    received, finished, retried, dead and discarded}. A topic's has properties, consumers and the totals. */
#ifndef STEMMA_BROKER_REQUEST_H
#define STEMMA_BROKER_REQUEST_H

#include "engine/engine.h"

#define BROKER_DEAD_LETTERS "/queue:dead"
/* Begins the id of a connection's own queue. Use never makes one, and it ends with its node's run. */
#define BROKER_OWNED "~"
/* As a subscription's prefetch: the queue's if that was set, and else a thousand. */
#define BROKER_AMPLE UINT32_MAX
/* Before a transaction's id, and before an escaped xid. */
#define BROKER_TRANSACTION_PATH "/_transaction:"
#define BROKER_PREPARED_PATH "/_prepared:"

/* Stored: only ever add to these. Each names the fields that it reads, beside `path`; all answer nil unless
 * they say otherwise. */
enum broker_verb {
    /* name, payload, headers, ttl_ms, consumer (who counts as the producer), tx. To a full queue whose
     * `when_full` is "wait" it is answered once there is room. */
    BROKER_SEND,
    BROKER_CALL, /* The same with no tx. Answers the consumer's reply. */
    /* consumer, selector, count (the prefetch; 0 for the queue's). `full` past max_active and max_backup.
     * It lasts until BROKER_UNSUBSCRIBE, or the end of the run that it was asked through. */
    BROKER_SUBSCRIBE,
    /* consumer. What it has not finished goes back at once, and its open takes are answered with nothing. */
    BROKER_UNSUBSCRIBE,
    /* count (at most), wait_ms (NEVER_MS for ever), and either a consumer or selector, lease_ms and tx.
     * Answers deliveries, back to back, as soon as there is one; none if the wait ends or the ask is
     * withdrawn. A consumer's are held with no lease, up to its prefetch; it may have several takes open,
     * which are answered in order. `ended` or `not_found` if its subscription or queue is gone. */
    BROKER_TAKE,
    /* receipt, payload (the reply, if a caller waits), tx. `not_found` if the receipt is no longer good;
     * in a transaction, that also makes the commit fail. After an abort a consumer holds the message again.
     */
    BROKER_ACK,
    BROKER_NACK, /* receipt, tx. A failed attempt: it goes back after the back-off, or to the dead letters. */
    BROKER_PEEK, /* count, selector. Answers deliveries, of those that wait, and changes nothing. Makes no
                    queue. */
    BROKER_PURGE,     /* Answers how many it has removed. */
    BROKER_CONFIGURE, /* payload: the properties to change. Answers all of them. */
    /* These take no path. The caller makes up `tx`, of letters and digits, so it need not wait for this.
     * wait_ms: when it aborts by itself. With NEVER_MS it does so once the run that began it has ended. */
    BROKER_BEGIN,
    BROKER_COMMIT,  /* tx or xid. `not_found` if it has ended. */
    BROKER_ABORT,   /* tx or xid */
    BROKER_PREPARE, /* tx, xid */
    /* Between the broker's own instances. */
    BROKER_SETTLE,
    BROKER_CLOSE,
    BROKER_INQUIRE,
};

/* Names one delivery of one message of one life of a queue. */
struct broker_receipt {
    uint64_t id, life;
    uint32_t attempt;
};

/* Zero or empty is "not given". */
struct broker_request {
    enum broker_verb verb;
    struct bytes path; /* From path_parse. */
    struct bytes name;
    /* One packed value, which consumers get byte for byte. So a body that is opaque can be a `bin`, which
     * Lua reads as a string, and which a connection can tell from a value that happens to be a string. */
    struct bytes payload;
    struct bytes headers;  /* A packed map, from text to text, numbers and booleans. */
    struct bytes original; /* The text that the payload was read from. Only deliveries show it. */
    struct bytes selector, tx, xid;
    struct bytes prefix;    /* Of the token. A transaction is only for tokens that cover its beginner's. */
    struct bytes publisher; /* The broker's own: who sent it to the topic. */
    uint64_t consumer;      /* Any number but 0 that no other connection or subscription of any node has. */
    uint64_t node;          /* The run that the client talks to, for `locality`. */
    struct broker_receipt receipt;
    uint32_t count;
    int64_t ttl_ms, wait_ms, lease_ms;
};

/* Fills in the ask, but for its timeout and key. It points into the request's bytes, and into `room`, which
 * this empties first, so that one buffer serves for all. */
void broker_make_ask(const struct broker_request *request, struct buffer *room, struct ask *ask);

struct broker_delivery {
    struct broker_receipt receipt;
    struct bytes name, payload, headers; /* No bytes stand for nil, and for no headers. */
    struct bytes original;
    int64_t sent_ms, expire_ms; /* The second is NEVER_MS without a ttl. */
    bool asks;                  /* A caller waits for the reply. */
};
/* Takes one off the front of an answer, which it then points into. False at the end. */
bool broker_read_delivery(struct bytes *answer, struct broker_delivery *delivery);

/* The broker's own side of the two. What a message has elsewhere (path, name, payload) is not packed, but for
 * the path of what goes by way of a transaction. */
void broker_pack_request(struct buffer *out, const struct broker_request *request);
void broker_read_request(struct bytes packed, struct broker_request *request);
/* Whether it makes a queue that is not there. */
bool broker_creates(const struct broker_request *request);
/* As two records, of which the second is the same for every subscriber; see MESSAGE_PUBLISHED. */
void broker_pack_delivery(struct buffer *out, const struct broker_delivery *delivery);

#endif
