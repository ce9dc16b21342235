/* What the files of the STOMP server share. server.c listens and hands answers to the loop, wire.c moves a
 * session's bytes, session.c runs its frames, and errand.c keeps its receipts and its error in order.
 * Threads: the loop's, but for what is under the server's lock. */
#ifndef STEMMA_API_STOMP_PARTS_H
#define STEMMA_API_STOMP_PARTS_H

#include <glib.h>

#include "api/grant.h"
#include "api/stomp/frame.h"
#include "api/stomp/server.h"
#include "api/tls/channel.h"
#include "base/ring.h"
#include "broker/request.h"

enum {
    STOMP_SMALL_BYTES = 64 << 10, /* A session may hold this much of each kind, outside the budget. */
    STOMP_MOST_OPEN = 1000,       /* Of a session's subscriptions, temporary queues and transactions, each. */
};

struct stomp {
    uv_loop_t *loop;
    struct node *node;
    struct server_options options;
    uv_tcp_t listener;
    uv_async_t async;
    uv_prepare_t prepare;
    uv_timer_t stop_timer;
    struct link *strangers, *known; /* Each session is in one, longest there first. */
    struct link *due;               /* Sessions to serve before the loop sleeps. */
    size_t session_count, held_bytes, most_held_bytes;
    uint64_t last_number; /* Of a consumer, a producer or a transaction. */
    uint64_t run;         /* Of its node, in a cluster. */
    bool stopping;
    struct buffer room, path, headers, payload, text; /* Scratch. */
    char incoming[256 << 10];

    pthread_mutex_t lock;
    struct link *answered;
    bool left; /* The loop is not to be woken. */
};

enum phase {
    PHASE_GREETING,
    PHASE_OPEN,
    PHASE_ENDING,    /* It takes no more frames, and owes what its errands will bring. */
    PHASE_SILENT,    /* Its last frame is in the output. */
    PHASE_LINGERING, /* Closing at once could reset the connection, and lose that frame. */
    PHASE_CLOSING,
    PHASE_CLOSED, /* Only its errands keep it. */
};

struct session {
    struct stomp *stomp;
    enum phase phase;
    enum stomp_version version;
    struct link link, **ring, due;

    uv_tcp_t tcp;
    struct channel *channel; /* NULL without TLS. Only `sending` holds its records. */
    uv_timer_t timer;
    uv_write_t write;
    uv_shutdown_t shutdown;
    unsigned handle_count;
    bool paused, drained, deaf; /* Not reading; no more will come; writing has failed. */
    struct buffer in, out, sending;
    struct frame_progress progress;
    size_t charged;       /* To the budget, for a large frame that has not all come. */
    size_t receipt_bytes; /* In `out`. */
    uint64_t read_ms, wrote_ms, deadline_ms;
    uint64_t beat_ms, silence_ms; /* How long we, and the client, may say nothing; 0 for ever. */

    const struct grant *grant;
    char *secret, *client_id;
    /* Random, so that only those who were told can address its queues, and nobody its transactions. */
    char name[33], transaction_prefix[33];
    uint64_t number;

    struct link *errands;   /* Oldest first, but for takes. */
    struct errand *barrier; /* No frame runs before its answer. */
    struct errand *latest;  /* Of the frame that is running. */
    size_t errand_count, errand_bytes, unanswered;

    GHashTable *subscriptions, *transactions; /* By the client's names. */
    GHashTable *temporaries;                  /* Their paths. */
    GHashTable *held;                         /* What the client may acknowledge. */
};

/* One ask of the engine, or only a place in the order of a session's receipts. */
struct errand {
    struct session *session;
    struct link link, answered;
    struct subscription *subscription; /* That it puts in place, or takes for. */
    enum error_code harmless;          /* An error that counts as success. */
    bool done, ok;
    size_t size;
    struct buffer answer;
    char *receipt;
};

enum ack_mode { ACK_AUTO, ACK_CLIENT, ACK_INDIVIDUAL };

struct subscription {
    struct session *session; /* NULL once it has ended. */
    char *id, *path;
    char *topic;        /* If it is a durable one. */
    struct buffer head; /* Of each MESSAGE. */
    enum ack_mode mode;
    bool owns_queue, implicit, ready;
    uint64_t consumer;
    unsigned references, open_takes;
    struct link *held; /* In the order sent. */
    size_t unsent;     /* In ACK_AUTO: how many of the last of them are still in `out`. */
    size_t held_count;
};

/* A message that went to the client, and is not finished. */
struct held {
    struct broker_receipt receipt;
    struct link link;
    struct subscription *subscription;
    struct stomp_transaction *transaction; /* That acknowledges it. */
};

struct stomp_transaction {
    char id[56];
    bool acknowledges;
};

/* Runs a frame. Each refuses by returning an error, which ends the session. */
typedef int frame_handler(struct session *session, const struct frame *frame, struct error *error);

/* server.c; the context of an answer is its errand. */
void stomp_on_answer(void *context, bool ok, struct bytes value);
void stomp_schedule(struct session *session);
void stomp_enlist(struct session *session, struct link **ring);
/* Frees it, if it is closed and has no ask open. */
void stomp_release(struct session *session);

/* wire.c */
void wire_open(struct session *session);
/* Runs the frames that may run, and writes. */
void wire_serve(struct session *session);
void wire_close(struct session *session);
/* Takes up the timer anew, once the heart-beats are agreed. */
void wire_set_pace(struct session *session);

/* session.c */
void session_run(struct session *session, char *input);
/* False, having ended the session, if its token is revoked. */
bool session_check_token(struct session *session);
/* Gives back all that it holds. After what it is owed, the client gets the error, if there is one. */
void session_end(struct session *session, const struct error *error);
/* The header's value; `bad_value` if it is missing. */
int session_require(const struct frame *frame, const char *name, struct bytes *value, struct error *error);
/* A terminated copy, good until the next, to look names up with. */
const char *session_key(struct session *session, struct bytes name);

/* errand.c */
struct errand *errand_request(struct session *session, const struct broker_request *request);
struct errand *errand_plain(struct session *session, enum ask_kind kind, const char *path,
                            struct bytes payload);
/* One that is done already, and fails if there is an error. */
struct errand *errand_mark(struct session *session, const struct error *error);
/* Counts what it holds, toward its session's limit and the server's budget. */
void errand_weigh(struct errand *errand, size_t bytes);
void errand_finish(struct errand *errand);
/* Writes the receipts, and the error, whose turn has come. */
void errand_report(struct session *session);
bool errand_has_room(const struct session *session);

/* address.c */
enum address_kind {
    ADDRESS_QUEUE,
    ADDRESS_TOPIC,
    ADDRESS_TEMPORARY, /* This session's. */
    ADDRESS_FOREIGN,   /* Any session's temporary queue, as a reply-to names it. */
    ADDRESS_CALLER,    /* The reply to a call, which finishes the message `receipt` of the queue. */
};
struct address {
    enum address_kind kind;
    struct bytes path; /* Terminated, and good until the next is read. */
    struct broker_receipt receipt;
};
int address_read(struct session *session, struct bytes text, struct address *destination,
                 struct error *error);
/* Reads it, and checks the token. */
int address_open(struct session *session, struct bytes text, struct address *destination,
                 struct error *error);
/* Each appends what address_read takes. Text that is no path of a queue or a topic stays as it is. */
void address_of_path(struct bytes path, struct buffer *out);
void address_of_caller(const char *path, struct broker_receipt receipt, struct buffer *out);
/* Makes a temporary queue, unless it is made. */
int address_make(struct session *session, const struct address *destination, struct error *error);

/* send.c */
frame_handler send_frame;

/* delivery.c */
/* Whether the server sets this header of a MESSAGE, or it concerns only the SEND. */
bool delivery_is_reserved(struct bytes name);
bool delivery_is_json_type(struct bytes content_type);
void delivery_write(struct subscription *subscription, const struct broker_delivery *delivery);
/* False if it is no id of ours. */
bool delivery_read_id(struct bytes id, struct broker_receipt *receipt, bool *asks);

/* subscription.c */
frame_handler subscribe_frame, unsubscribe_frame;
/* RabbitMQ's clients expect replies at a temporary queue without subscribing to it. */
int subscription_imply(struct session *session, struct bytes text, const struct address *destination,
                       struct error *error);
/* An `owned` one discards what is left when it ends. */
void subscription_start_queue(struct session *session, const char *path, struct bytes selector, bool owned);
void subscription_answered(struct errand *errand);
/* Asks for more messages, if the client keeps up. */
void subscription_pull(struct subscription *subscription);
/* The destructor of a session's table of them. */
void subscription_end(void *ended);

/* durable.c */
/* Appends the name of the durable subscription that the frame asks for, if any. */
int durable_read(const struct session *session, const struct frame *frame, struct bytes id, bool on_topic,
                 struct buffer *name, struct error *error);

/* held.c */
frame_handler ack_frame, nack_frame;
GHashTable *held_table_new(void);
void held_add(struct subscription *subscription, struct broker_receipt receipt);
/* Finishes a message with a reply. */
void held_reply(struct session *session, struct broker_request *request,
                struct stomp_transaction *transaction);
/* In ACK_AUTO: finishes all but the last `keep`. */
void held_confirm(struct subscription *subscription, size_t keep);
void held_settle(struct session *session, const struct stomp_transaction *transaction, bool committed);
void held_forget(struct subscription *subscription);

/* transaction.c */
frame_handler begin_frame, commit_frame, abort_frame;
/* The transaction that the frame names, or NULL if it names none. */
int transaction_of_frame(struct session *session, const struct frame *frame, struct stomp_transaction **found,
                         struct error *error);
void transaction_join(const struct session *session, const struct stomp_transaction *transaction,
                      struct broker_request *request);
void transaction_abort_all(struct session *session);

#endif
