/* Messages, between instances and within one. On a worker they are structs; between workers, and on disk,
 * they are packed envelopes. */
#ifndef STEMMA_CORE_MESSAGE_H
#define STEMMA_CORE_MESSAGE_H

#include "base/error.h"
#include "base/record.h"
#include "core/item.h"
#include "core/place.h"
#include "store/partitions.h"

/* Stored: only ever add to these, within their group. */
enum message_kind {
    /* Between instances. */
    MESSAGE_SPAWN, /* number: version. extra: [attempts, backoff, size of the private prefix, store] */
    MESSAGE_CALL,  /* time: deadline, or 0. number: the task that sent it, as in a send or converse */
    MESSAGE_SEND,
    MESSAGE_QUERY,
    MESSAGE_REPLY,
    MESSAGE_AWAIT,
    MESSAGE_WITHDRAW, /* The request `ref`. number: the error's code. payload: a deadlock's cycle */
    MESSAGE_CONVERSE,
    MESSAGE_ENDED,       /* From a peer. payload: the outcome as the hook gets it */
    MESSAGE_CHILD_ENDED, /* number: status. payload: result or error. time: when its record expires */
    MESSAGE_SUSPEND,
    MESSAGE_RESUME,
    MESSAGE_CANCEL,
    MESSAGE_TERMINATE,
    MESSAGE_HOLD,
    MESSAGE_RELEASE,
    MESSAGE_TANGLED, /* From a child: something in its subtree has waited for what is not below it. */
    MESSAGE_BREAK,   /* A deadlock, at the future `ref`. payload: the cycle */
    MESSAGE_REDELIVER,
    MESSAGE_KEYED, /* To an idempotency key. name: the fingerprint. payload: an envelope, or none to recall */
    MESSAGE_REMEMBER, /* The same, whose payload is the answer to keep. */
    MESSAGE_ROLLUP,   /* payload: a change, from a child */
    MESSAGE_SUMMARY,
    MESSAGE_EVENT,
    MESSAGE_OBSERVE, /* number: the period of summaries, with MESSAGE_WATCHES */
    MESSAGE_UNOBSERVE,
    MESSAGE_BROKER,    /* For a built-in process. extra: the request. number: 1 if it may create one */
    MESSAGE_SUBSCRIBE, /* extra: the options. It is also what each side keeps of a subscription. */
    MESSAGE_UNSUBSCRIBE,
    MESSAGE_PUT_OFF, /* The request `ref` has to wait for the ending of its receiver. */
    MESSAGE_DELIVER, /* Becomes a call or a send as it arrives. time: when it expires, or 0 */
    MESSAGE_MOVE,    /* name: the store */

    /* Within an instance. */
    MESSAGE_RUN = 64, /* Begins `run` again. */
    MESSAGE_TIMER,    /* time: due. number: period. extra: [cron, zone] */
    MESSAGE_TICK,     /* The timer `ref` is due. */
    MESSAGE_CLEAR,    /* The timer `ref`. */
    MESSAGE_DEADLINE, /* Of the future `ref`. */
    MESSAGE_RESTART,
    MESSAGE_WAKE, /* This and the next three are for the task `ref`, if it is still in the wait `number`. */
    MESSAGE_TIMEOUT,
    MESSAGE_RAISE,
    MESSAGE_UNDO,
    MESSAGE_MISSING, /* from: the child. payload: its segment */
    MESSAGE_GATE,    /* from: the child. number: messages behind it. MESSAGE_OK once its hook has begun */
    MESSAGE_PEER,
    MESSAGE_OUTCOME, /* number: status. payload: result or error */
    MESSAGE_COUNT,
    MESSAGE_FETCH,       /* An HTTP call with a try in flight; see fetch.c. */
    MESSAGE_REFETCH,     /* The same, between two tries. */
    MESSAGE_TRANSACTION, /* See transaction.c. */
    MESSAGE_UNMARK,      /* An errand that outlasts a restart; see outside.h. */
    MESSAGE_ALARM,       /* The timer of a built-in process. */
    MESSAGE_HOLDINGS,    /* What such a process keeps; it alone knows the meaning. */

    /* These mean nothing after a restart, but to the other nodes of a cluster. */
    MESSAGE_PASSING = 128,
    MESSAGE_LOAD = MESSAGE_PASSING,
    MESSAGE_UPGRADE, /* number: the version */
    MESSAGE_INSPECT,
    MESSAGE_HISTORY,
    MESSAGE_WAITS,
    MESSAGE_FAULTS,
    MESSAGE_PROBE,
    MESSAGE_CHECKED,
    MESSAGE_PARDON,  /* For the held sender `ref`. */
    MESSAGE_FETCHED, /* This and the next answer errands; see outside.h. */
    MESSAGE_TRANSACTED,
    MESSAGE_EXCHANGE, /* A bridge's request: an errand on the near side, and an ask on the far one. */
    MESSAGE_EXCHANGED,
    MESSAGE_HAIL,    /* For another node itself. */
    MESSAGE_CARRY,   /* For the partition of `to`. name: the store. payload: rows */
    MESSAGE_SUSPECT, /* This and the next go to the detective, not to a path. */
    MESSAGE_FINDING,
};

enum message_flag {
    MESSAGE_ASKS = 1 << 0, /* Gets one reply, under `ref`. */
    MESSAGE_OK = 1 << 1,
    MESSAGE_FROM_DURABLE = 1 << 2, /* Or from another node: its sender may outlast a crash of this one. */
    MESSAGE_INTERIM = 1 << 3,      /* A reply to a request that goes on, and will be answered again. */
    MESSAGE_MEMORY_ONLY = 1 << 4,  /* Of a spawn, as is the next. */
    MESSAGE_AWAY = 1 << 5,
    MESSAGE_WATCHES = 1 << 6,   /* Its reply is the outcome. */
    MESSAGE_CUT_SHORT = 1 << 7, /* By an ending; of a reply, by a deadlock. */
    MESSAGE_NESTED = 1 << 8,    /* Runs within its sender's turn. */
    MESSAGE_KEEP_STALL = 1 << 9,
    MESSAGE_PARDONED = 1 << 10,
    MESSAGE_OF_CHILD = 1 << 11,
    MESSAGE_PRESSURE = 1 << 12, /* A search for held senders, not for deadlocks. */
    MESSAGE_DRY_RUN = 1 << 13,
    MESSAGE_FOR_CLIENT = 1 << 14, /* Sent by an idempotency key, on a client's behalf. */
    MESSAGE_TRY_AGAIN = 1 << 15,  /* A reply which says that nothing was done, and that this may pass. */
    MESSAGE_INVITED = 1 << 16,    /* Of a peer that we have asked, or that has asked us, in a handshake. */
    MESSAGE_GREETED = 1 << 17,
    MESSAGE_OBSERVED = 1 << 18, /* From an observed instance to its observer. */
    /* From a queue or topic to a consumer. The first `number` bytes of the payload are its label.
     * Of a reply to one: the consumer is gone. */
    MESSAGE_DELIVERY = 1 << 19,
    /* From a topic to a queue below it. Of such a queue's reply: its payload is pairs of records, of which
     * other replies may have the second too. */
    MESSAGE_PUBLISHED = 1 << 20,
    MESSAGE_DEAD = 1 << 21,      /* A dead letter. */
    MESSAGE_OF_LOST = 1 << 22,   /* A roll-up from a memory-only root of before a restart. */
    MESSAGE_ON_DEMAND = 1 << 23, /* Of a spawn. Of an upgrade: only to a version that asks for it. */
};

/* Of a send for a client, whose `from` is to be held all the same. */
#define MESSAGE_HOLDABLE MESSAGE_AWAY

struct message {
    struct item item;
    struct place *to, *from;   /* `from` is NULL for a client. */
    uint64_t to_incarnation;   /* 0 for whichever lives there. */
    uint64_t from_incarnation; /* For a client, the run of the node that it talks to. */
    uint64_t ref, number;
    int64_t time_ms;
    uint32_t slot; /* In its instance's heap of timers. */
    uint32_t payload_size, extra_size;
    uint16_t name_size;
    uint16_t scope; /* The size of the prefix of `to` whose partition it is in, or going to. */
    char bytes[];
};

struct envelope {
    enum message_kind kind;
    uint32_t flags, scope, asked;
    struct bytes to, from, name, payload, extra;
    uint64_t to_incarnation, from_incarnation, ref, number;
    int64_t time_ms;
};

/* The record has room for `before` fields, which the caller writes between these two. */
void envelope_begin(struct buffer *out, unsigned before);
void envelope_finish(struct buffer *out, const struct envelope *envelope);
void envelope_pack(struct buffer *out, const struct envelope *envelope);
void envelope_read(struct envelope *envelope, struct record *record);
/* The partition that a prefix of a path chooses. */
uint32_t envelope_partition(struct bytes path, size_t scope);
static inline bool envelope_is_for(const struct envelope *envelope, const struct partitions *partitions) {
    return envelope->to.size &&
           partitions_have(partitions, envelope_partition(envelope->to, envelope->scope));
}

static inline struct bytes message_name(const struct message *message) {
    return (struct bytes){message->bytes, message->name_size};
}
static inline struct bytes message_payload(const struct message *message) {
    return (struct bytes){message->bytes + message->name_size, message->payload_size};
}
static inline struct bytes message_extra(const struct message *message) {
    return (struct bytes){message->bytes + message->name_size + message->payload_size, message->extra_size};
}
static inline bool message_has(const struct message *message, enum message_flag flag) {
    return message->item.flags & flag;
}

/* The two parts of the payload. Only a delivery has the first. */
static inline struct bytes message_label(const struct message *message) {
    return (struct bytes){message_payload(message).data,
                          message_has(message, MESSAGE_DELIVERY) ? message->number : 0};
}
static inline struct bytes message_content(const struct message *message) {
    struct bytes label = message_label(message);
    return (struct bytes){label.data + label.size, message->payload_size - label.size};
}

/* Who users are told that it is from: NULL for a client. */
static inline struct place *message_sender(const struct message *message) {
    return message_has(message, MESSAGE_FOR_CLIENT) ? NULL : message->from;
}

static inline struct message *message_new(enum message_kind kind, struct bytes name, struct bytes payload,
                                          struct bytes extra) {
    struct message *message = memory_alloc(sizeof *message + name.size + payload.size + extra.size);
    *message = (struct message){.item.kind = kind,
                                .name_size = (uint16_t)name.size,
                                .payload_size = (uint32_t)payload.size,
                                .extra_size = (uint32_t)extra.size};
    if (name.size) memcpy(message->bytes, name.data, name.size);
    if (payload.size) memcpy(message->bytes + name.size, payload.data, payload.size);
    if (extra.size) memcpy(message->bytes + name.size + payload.size, extra.data, extra.size);
    return message;
}
static inline struct message *message_bare(enum message_kind kind) {
    return message_new(kind, NO_BYTES, NO_BYTES, NO_BYTES);
}
/* The same but for its extra, on no list and with no id. */
struct message *message_copy(const struct message *message, struct bytes extra);
/* The same with no name or payload: enough to answer it. */
struct message *message_stub(const struct message *message);
static inline void message_free(struct places *places, struct message *message) {
    place_release(places, message->to);
    place_release(places, message->from);
    free(message);
}

struct envelope message_envelope(const struct message *message);
struct message *message_open(struct places *places, const struct envelope *envelope);

#endif
