/* What the files of the broker call of each other. A function that is passed a message takes it, unless the
 * message is const. Threads: the worker of the instance. */
#ifndef STEMMA_BROKER_PARTS_H
#define STEMMA_BROKER_PARTS_H

#include "broker/broker.h"
#include "broker/request.h"
#include "broker/selector.h"
#include "core/parts/built_ins.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"

extern const struct built_in queue_process, topic_process, transaction_process, prepared_process;

/* broker.c */

/* Stored, as the `extent` of a MESSAGE_HOLDINGS on LIST_KEPT: only ever add to these. */
enum holding {
    HOLDING_PROPERTIES,
    HOLDING_TOTALS,
    HOLDING_SHEET,
    HOLDING_LOAN,
    HOLDING_SIEVE,
    HOLDING_PRODUCER,
    HOLDING_STANDING, /* This and the next two are a transaction's. */
    HOLDING_PARTICIPANT,
    HOLDING_XID,
    HOLDING_RUN,    /* A connection's own queue, or a transaction, ends with the run `ref`. */
    HOLDING_CLIENT, /* A client's subscription. payload: the request. ref: its run. number: its place */
    HOLDING_ANSWER, /* What a take has been given so far. */
};
/* `about` tells it from others of its kind. */
static inline uint64_t holding_id(enum holding kind, uint64_t about) {
    return item_name(LIST_KEPT, about, kind);
}
struct message *holding_find(struct instance *instance, enum holding kind, uint64_t about);
struct message *holding_add(struct core *core, struct instance *instance, enum holding kind, uint64_t about,
                            struct bytes payload);
/* These two do not mind whether it is there. */
void holding_put(struct core *core, struct instance *instance, enum holding kind, uint64_t about,
                 struct bytes payload);
void holding_drop(struct core *core, struct instance *instance, enum holding kind, uint64_t about);
static inline bool holding_is(const struct message *message, enum holding kind) {
    return message->item.kind == MESSAGE_HOLDINGS && message->item.extent == kind;
}

void holding_bind(struct core *core, struct instance *instance, uint64_t run);
/* Whether a run that it has been bound to is gone. */
bool holding_is_bereft(const struct core *core, struct instance *instance);

/* The id under which an ask is kept on LIST_KEPT, also for its withdrawal. */
static inline uint64_t broker_ask_id(const struct message *ask) {
    return item_name(LIST_KEPT, ask->from_incarnation, ask->ref);
}
/* The same for an instance's subscription, from any message of its. */
static inline uint64_t broker_subscription_id(const struct message *message) {
    return item_name(LIST_KEPT, message->from->hash, message->from_incarnation);
}
static inline bool broker_asker_is_gone(const struct core *core, const struct message *ask) {
    return !ask->from && !core_run_is_live(core, ask->from_incarnation);
}
void broker_answer(struct core *core, struct instance *instance, struct message *ask, struct bytes value);
void broker_refuse(struct core *core, struct instance *instance, struct message *ask,
                   const struct error *error);
/* With no address yet. The request may not point into core->scratch. */
struct message *broker_message(struct core *core, enum message_kind kind,
                               const struct broker_request *request);
struct broker_request broker_request_of(const struct message *message);

/* properties.c */

#define UNLIMITED INT64_MAX
enum when_full { WHEN_FULL_WAIT, WHEN_FULL_REFUSE, WHEN_FULL_DROP_OLDEST };
enum locality { LOCALITY_ANY, LOCALITY_PREFER, LOCALITY_ONLY };

struct properties {
    int64_t max_messages, max_bytes, max_message_bytes, max_producers, max_active, max_backup;
    int64_t prefetch, max_attempts, backoff_ms, keep_idle_ms, when_full, locality, durable;
    bool has_prefetch;         /* It was set, if only to its default. */
    struct buffer dead_letter; /* Empty to discard. */
    struct buffer selector;
};
/* The defaults, with what a packed map changes. Whatever they give, the properties must be freed. */
int properties_open(struct properties *properties, struct bytes path, struct bytes packed,
                    struct error *error);
int properties_change(struct properties *properties, struct bytes path, struct bytes packed,
                      struct error *error);
/* As a map that the two above take. One that is `to_keep` has a prefetch only if that was set. */
void properties_pack(const struct properties *properties, struct bytes path, bool to_keep,
                     struct buffer *out);
void properties_free(struct properties *properties);

/* destination.c: what queues and topics have in common. */

enum total { TOTAL_RECEIVED, TOTAL_FINISHED, TOTAL_RETRIED, TOTAL_DEAD, TOTAL_DISCARDED, TOTAL_COUNT };

struct destination {
    struct core *core;
    struct instance *instance;
    struct properties properties;
    struct selector *selector;
    uint64_t totals[TOTAL_COUNT];
    int64_t used_ms;
    struct buffer scratch;
};
/* These four serve as a process's own. */
int destination_check(struct bytes path, struct bytes input, bool *memory_only, struct error *error);
void destination_start(struct core *core, struct instance *instance, const struct message *spawn);
void destination_seal(struct core *core, struct instance *instance);
void destination_lose(struct core *core, struct instance *instance, struct link **sequel);
/* It comes first in the instance's mind. */
void destination_open(struct destination *destination, struct core *core, struct instance *instance);
void destination_close(struct destination *destination);
void destination_use(struct destination *destination);
void destination_configure(struct destination *destination, struct message *ask);
/* For one that is ending: leaves it to the next at this path, or else takes it for the dead letters. */
void destination_put_off(struct destination *destination, struct message *message);
/* At the end of a turn: sets the alarm, and ends one that is `unused` and has been for long enough. */
void destination_rest(struct destination *destination, bool unused, int64_t due_ms);
/* Begins a map, with room for `more` pairs. */
void destination_show(const struct destination *destination, struct buffer *out, unsigned more);
/* Keeps an instance's MESSAGE_SUBSCRIBE in the place of any before, and answers it. */
void destination_keep_subscription(struct destination *destination, struct message *message);
void destination_tell_subscribers(struct destination *destination);

/* letter.c: a message, as a queue keeps it. */

struct letter {
    uint64_t id;
    struct bytes name, payload, headers, sender, original;
    int64_t sent_ms, expire_ms;
    uint64_t caller;   /* The id of the call that waits for its reply, or 0. */
    uint64_t producer; /* If it counts against max_producers. */
    uint64_t node;     /* The run that a client has sent it through, if that is known. */
    bool dead;
    struct bytes packed; /* All of it, if it has been read. */
};
enum reason { REASON_ATTEMPTS, REASON_EXPIRED, REASON_FULL, REASON_TERMINATED };

/* Once, on arrival: makes the message's time when it expires, or 0. */
void letter_stamp(struct core *core, struct message *message);
/* It has no id yet. */
struct letter letter_of(struct core *core, const struct message *message);
void letter_pack(struct buffer *out, const struct letter *letter);
struct letter letter_read(struct bytes packed);
static inline int64_t letter_bytes(const struct letter *letter) {
    return (int64_t)(letter->payload.size + letter->headers.size);
}
/* A MESSAGE_DELIVER, for the instance of this subscription. */
void letter_deliver(struct destination *from, const struct letter *letter, uint32_t attempt,
                    const struct message *subscription, bool asks);
/* To the dead letters. It tells no caller. */
void letter_bury(struct destination *from, const struct letter *letter, enum reason reason);
/* Turns down one that has not been taken in: `full` for whoever asks, and otherwise it is buried. */
void letter_refuse(struct destination *at, struct message *message, const char *why);
/* Sends a dead letter back to its origin. False if it has none. */
bool letter_revive(struct destination *from, const struct letter *letter);

/* locality.c: which node a producer or consumer is on, by its run. An instance counts as being where its root
 * is. */

/* Of a letter, that any node may have it. Of a consumer, that it may have any letter. */
#define ANY_NODE 0
/* `instance` is a path, or empty for a client of the run `client`. */
uint64_t locality_node(const struct core *core, struct bytes instance, uint64_t client);
bool locality_allows(const struct core *core, const struct letter *letter, uint64_t node);
static inline bool locality_is(const struct destination *at, enum locality locality) {
    return at->core->options.roster && at->properties.locality == locality;
}
/* It changes whenever the answers of those may. */
uint64_t locality_layout(const struct core *core);

/* prepared.c */
/* For a transaction or its xid. False, taking nothing, if it is no send or call. */
bool prepared_refuse_mail(struct core *core, struct instance *instance, struct message *message);
void prepared_refuse_absent(struct core *core, struct message *ask);
/* Posts the message as if the asker had, so that the answer goes there. `ask` may be NULL. */
void prepared_forward(struct core *core, struct message *message, struct message *ask);

#endif
