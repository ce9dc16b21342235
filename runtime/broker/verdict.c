#include "broker/queue.h"

/* No letter's id has this bit, and an inquiry of an earlier run has other bits. */
static uint64_t inquiry_ref(const struct core *core) { return core->options.run | 1ULL << 63; }

static void on_outcome(struct queue *queue, struct loan *loan, const struct message *reply) {
    uint64_t holder = loan->holder;
    if (message_has(reply, MESSAGE_OK)) {
        loan_finish(queue, loan, message_payload(reply));
    } else if (message_has(reply, MESSAGE_DELIVERY | MESSAGE_TRY_AGAIN | MESSAGE_INTERIM)) {
        loan->attempt -= message_has(reply, MESSAGE_TRY_AGAIN); /* No handler has seen it. */
        loan_move(queue, loan, LOAN_BACK, NULL, 0);
    } else {
        loan_fail(queue, loan, message_payload(reply), true);
    }
    if (message_has(reply, MESSAGE_DELIVERY)) consumer_unsubscribe(queue, holder);
}

void verdict_on_reply(struct queue *queue, struct message *reply) {
    struct loan *loan = loan_find(queue, reply->ref);
    if (loan && loan->state == LOAN_PUSHED) on_outcome(queue, loan, reply);
    if (reply->ref == inquiry_ref(queue->at.core) && queue->doubts) queue->doubts--;
    message_free(&queue->at.core->places, reply);
}

/* A STOMP worker acknowledges and replies in two frames, of which only one brings the reply. */
static bool completes_ack(const struct loan *loan, const struct broker_request *request) {
    bool has_reply = loan->item->extra_size, brings_reply = request->payload.size;
    return request->tx.size && request->verb == BROKER_ACK && loan->marks == LOAN_ACKED &&
           has_reply != brings_reply;
}

/* NULL unless the receipt is good, for this client or transaction. */
static struct loan *redeem(struct queue *queue, const struct message *ask,
                           const struct broker_request *request) {
    const struct broker_receipt *receipt = &request->receipt;
    struct loan *loan =
        receipt->life == queue->at.instance->incarnation ? loan_find(queue, receipt->id) : NULL;
    if (!loan || loan->attempt != receipt->attempt) return NULL;
    if (loan->state == LOAN_ENLISTED) {
        bool in_another = request->tx.size && loan->item->from_incarnation != ask->from_incarnation;
        return in_another || (loan->marks && !completes_ack(loan, request)) ? NULL : loan;
    }
    return loan->state == LOAN_LENT || loan->state == LOAN_LEASED || (loan->marks & LOAN_GRACE) ? loan : NULL;
}

void verdict_on_receipt(struct queue *queue, struct message *ask, const struct broker_request *request) {
    struct core *core = queue->at.core;
    struct loan *loan = redeem(queue, ask, request);
    bool acks = request->verb == BROKER_ACK;
    if (!loan) {
        post_refusal(core, queue->at.instance, ask, STEMMA_NOT_FOUND,
                     "the receipt is not good: it has been used, or its message has gone back to %.*s",
                     BYTES_ARGS(instance_path(queue->at.instance)));
        return;
    }
    if (request->tx.size && loan->state != LOAN_ENLISTED) loan_enlist(queue, loan, ask);
    if (loan->state == LOAN_ENLISTED) {
        loan->marks = acks ? LOAN_ACKED : LOAN_NACKED;
        if (!loan->item->extra_size) loan_set_reply(queue, loan, request->payload);
    } else if (acks) {
        loan_finish(queue, loan, request->payload);
    } else {
        loan_fail(queue, loan, NO_BYTES, true);
    }
    broker_answer(core, queue->at.instance, ask, NO_BYTES);
}

void verdict_settle(struct queue *queue, uint64_t transaction, bool commits) {
    for (struct enlistment *enlistment;
         (enlistment = g_hash_table_lookup(queue->enlistments, &transaction));) {
        struct loan *loan = CONTAINER_OF(enlistment->loans, struct loan, joined);
        if (!commits) {
            loan->marks = LOAN_GRACE;
            loan_move(queue, loan, loan->consumer ? LOAN_LENT : LOAN_BACK, loan->consumer, NEVER_MS);
            loan_set_reply(queue, loan, NO_BYTES);
        } else if (loan->marks & LOAN_NACKED) {
            loan_fail(queue, loan, NO_BYTES, true);
        } else {
            loan_finish(queue, loan, message_extra(loan->item));
        }
    }
}

/* Until they have answered nothing is given out, or it could overtake what an abort gives back. */
void verdict_inquire(struct queue *queue) {
    struct core *core = queue->at.core;
    GHashTableIter each;
    g_hash_table_iter_init(&each, queue->enlistments);
    for (void *enlistment; g_hash_table_iter_next(&each, &enlistment, NULL); queue->doubts++) {
        const struct message *item =
            CONTAINER_OF(((struct enlistment *)enlistment)->loans, struct loan, joined)->item;
        struct message *inquiry =
            broker_message(core, MESSAGE_BROKER, &(struct broker_request){.verb = BROKER_INQUIRE});
        inquiry->item.flags = MESSAGE_ASKS;
        inquiry->ref = inquiry_ref(core);
        post_to(core, queue->at.instance, item->from, item->from_incarnation, inquiry);
    }
}
