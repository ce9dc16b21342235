/* The messages that a client has, and its ACK and NACK. */
#include "api/stomp/parts.h"
#include "base/quote.h"

static guint hash_receipt(const void *key) {
    const struct broker_receipt *receipt = key;
    return (guint)(receipt->id + receipt->life * 0x9e3779b1U);
}

/* Whatever the attempt: a message's id stays the same when it comes again. */
static gboolean same_message(const void *left, const void *right) {
    const struct broker_receipt *a = left, *b = right;
    return a->id == b->id && a->life == b->life;
}

GHashTable *held_table_new(void) { return g_hash_table_new(hash_receipt, same_message); }

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot see that a ring forgets what is removed. */
static struct held *held_at(struct link *link) { return CONTAINER_OF(link, struct held, link); }

static void held_free(struct held *held) {
    struct subscription *subscription = held->subscription;
    if (subscription->mode != ACK_AUTO) g_hash_table_remove(subscription->session->held, held);
    ring_remove(&subscription->held, &held->link);
    subscription->held_count--;
    free(held);
}

void held_add(struct subscription *subscription, struct broker_receipt receipt) {
    GHashTable *table = subscription->session->held;
    struct held *held = memory_alloc(sizeof *held);
    *held = (struct held){.receipt = receipt, .subscription = subscription};
    ring_append(&subscription->held, &held->link);
    subscription->held_count++;
    subscription->unsent++;
    if (subscription->mode == ACK_AUTO) return;
    struct held *earlier = g_hash_table_lookup(table, held);
    if (earlier) held_free(earlier);
    g_hash_table_add(table, held);
}

void held_forget(struct subscription *subscription) {
    while (subscription->held) held_free(held_at(subscription->held));
}

static void retire(struct held *held, struct stomp_transaction *transaction) {
    if (transaction) {
        held->transaction = transaction;
        transaction->acknowledges = true;
    } else {
        held_free(held);
    }
}

static void finish(struct held *held, enum broker_verb verb, struct stomp_transaction *transaction) {
    struct subscription *subscription = held->subscription;
    struct broker_request request = {
        .verb = verb, .path = bytes_of(subscription->path), .receipt = held->receipt};
    transaction_join(subscription->session, transaction, &request);
    /* It may have been purged meanwhile, or answered on another connection, which is no fault of the client.
     */
    errand_request(subscription->session, &request)->harmless = STEMMA_NOT_FOUND;
    retire(held, transaction);
}

void held_confirm(struct subscription *subscription, size_t keep) {
    while (subscription->mode == ACK_AUTO && subscription->held_count > keep)
        finish(held_at(subscription->held), BROKER_ACK, NULL);
}

void held_reply(struct session *session, struct broker_request *request,
                struct stomp_transaction *transaction) {
    request->verb = BROKER_ACK;
    request->original = request->headers = NO_BYTES;
    request->consumer = 0;
    struct errand *errand = errand_request(session, request);
    struct held *held = g_hash_table_lookup(session->held, &request->receipt);
    if (!transaction) errand->harmless = STEMMA_NOT_FOUND; /* The caller may have given up. */
    if (held) retire(held, transaction);
}

void held_settle(struct session *session, const struct stomp_transaction *transaction, bool committed) {
    if (!transaction->acknowledges) return;
    GHashTableIter all;
    g_hash_table_iter_init(&all, session->subscriptions);
    for (void *value; g_hash_table_iter_next(&all, NULL, &value);) {
        struct subscription *subscription = value;
        for (struct link *link = subscription->held, *next; link; link = next) {
            next = ring_after(subscription->held, link);
            struct held *held = held_at(link);
            if (held->transaction != transaction) continue;
            held->transaction = NULL;
            if (committed) held_free(held);
        }
    }
}

static int acknowledge(struct session *session, const struct frame *frame, enum broker_verb verb,
                       struct error *error) {
    bool older =
        FRAME_GET(frame, "message-id").data && (session->version < STOMP_1_2 || !FRAME_GET(frame, "id").data);
    struct stomp_transaction *transaction;
    struct broker_receipt receipt;
    struct bytes id;
    bool asks = false;
    if (session_require(frame, older ? "message-id" : "id", &id, error) ||
        transaction_of_frame(session, frame, &transaction, error))
        return (int)error->code;
    struct held *named =
        delivery_read_id(id, &receipt, &asks) ? g_hash_table_lookup(session->held, &receipt) : NULL;
    bool open = named && !named->transaction;
    if (!open && asks) return 0; /* Its reply has finished it. */
    if (!open)
        return error_set(error, STEMMA_NOT_FOUND, "no message %s waits for this connection's acknowledgement",
                         quote_text(id).text);
    struct subscription *subscription = named->subscription;
    struct link *link = subscription->mode == ACK_CLIENT ? subscription->held : &named->link;
    for (bool last = false; !last;) {
        struct held *held = held_at(link);
        link = link->next;
        last = held == named;
        if (!held->transaction) finish(held, verb, transaction);
    }
    return 0;
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

int ack_frame(struct session *session, const struct frame *frame, struct error *error) {
    return acknowledge(session, frame, BROKER_ACK, error);
}

int nack_frame(struct session *session, const struct frame *frame, struct error *error) {
    return acknowledge(session, frame, BROKER_NACK, error);
}
