/* Hungry consumers take turns, a letter each. */
#include "broker/queue.h"

/* A connection whose client has stalled holds on to what it has been answered. */
enum { SUBSCRIBER_ANSWER_BYTES = 1 << 20 };

void dispatch_pack(struct queue *queue, const struct letter *letter, uint32_t attempt, struct buffer *out) {
    broker_pack_delivery(
        out, &(struct broker_delivery){.receipt = {letter->id, queue->at.instance->incarnation, attempt},
                                       .name = letter->name,
                                       .payload = letter->payload,
                                       .headers = letter->headers,
                                       .original = letter->original,
                                       .sent_ms = letter->sent_ms,
                                       .expire_ms = letter->expire_ms,
                                       .asks = letter->caller});
}

static struct loan *pick_returned(struct queue *queue, const struct selector *selector) {
    for (GTreeNode *node = g_tree_node_first(queue->back); node; node = g_tree_node_next(node)) {
        struct loan *loan = g_tree_node_value(node);
        if (!selector || selector_match(selector, loan_letter(loan).headers)) return loan;
    }
    return NULL;
}

/* While nothing shows that there is more than one worker, the resting loans of single takes, and of consumers
 * that have left, count against its prefetch, so that nothing overtakes them. */
static bool is_backing_off(const struct queue *queue, const struct consumer *consumer) {
    if (!queue->orphans_resting || queue->active_count + queue->single_count > 1 || queue->strays_out)
        return false;
    const struct selector *selector = consumer->sieve->selector;
    int64_t room = consumer_prefetch(queue, consumer) - consumer->held;
    if (queue->orphans_resting < room) return false;
    if (!selector) return true;
    for (GTreeNode *node = g_tree_node_first(queue->resting); node && room; node = g_tree_node_next(node)) {
        const struct loan *loan = g_tree_node_value(node);
        room -= !loan->consumer && selector_match(selector, loan_letter(loan).headers);
    }
    return !room;
}

static enum found pick(struct queue *queue, const struct consumer *consumer, struct loan **loan) {
    struct sieve *sieve = consumer->sieve;
    if ((*loan = pick_returned(queue, sieve->selector))) return FOUND;
    if (is_backing_off(queue, consumer)) return FOUND_NONE;
    for (struct letter letter;;) {
        enum found found = sieve_seek(queue, sieve, &letter);
        if (found != FOUND) return found;
        if (!intake_is_stale(queue, &letter)) {
            *loan = loan_new(queue, &letter);
            return FOUND;
        }
        intake_bury(queue, &letter, REASON_EXPIRED, NO_BYTES);
        backlog_remove(queue, &letter);
    }
}

static void note_fed(struct queue *queue, struct take *take) {
    if (!take->fed.next) ring_append(&queue->fed, &take->fed);
}

/* It may free the consumer. */
static void give(struct queue *queue, struct consumer *consumer, struct loan *loan) {
    struct letter letter = loan_letter(loan);
    loan->attempt++;
    if (consumer->subscription) {
        loan_push(queue, loan, consumer);
        letter_deliver(&queue->at, &letter, loan->attempt, consumer->subscription, true);
        consumer_rouse(queue, consumer);
        return;
    }
    struct take *take = CONTAINER_OF(consumer->takes, struct take, link);
    if (consumer->key) {
        loan_move(queue, loan, LOAN_LENT, consumer, NEVER_MS);
    } else if (take->lease_ms) {
        loan_move(queue, loan, LOAN_LEASED, NULL, queue->at.core->now_ms + take->lease_ms);
    } else {
        loan_enlist(queue, loan, take->ask);
    }
    dispatch_pack(queue, &letter, loan->attempt, &take->answer);
    note_fed(queue, take);
    consumer_rouse(queue, consumer);
    size_t most_bytes = consumer->key ? SUBSCRIBER_ANSWER_BYTES : QUEUE_ANSWER_BYTES;
    if (--take->left == 0 || take->answer.size >= most_bytes) consumer_answer(queue, take);
}

void dispatch_serve(struct queue *queue) {
    struct link *starved = NULL, *unserved = NULL;
    while (queue->hungry && queue_waiting(queue)) {
        struct consumer *consumer = CONTAINER_OF(ring_shift(&queue->hungry), struct consumer, hungry);
        if (!consumer_wants(queue, consumer)) continue;
        struct loan *loan = NULL;
        enum found found = pick(queue, consumer, &loan);
        if (found == FOUND_NONE) consumer->starved = queue->turns;
        if (found == FOUND) {
            give(queue, consumer, loan);
        } else {
            ring_append(found == FOUND_NONE ? &starved : &unserved, &consumer->hungry);
        }
    }
    /* Those that found nothing stay first in line. One with a long search goes last, to hold nobody up. */
    for (struct link *link; (link = ring_shift(&queue->hungry));) ring_append(&starved, link);
    for (struct link *link; (link = ring_shift(&unserved));) ring_append(&starved, link);
    queue->hungry = starved;
}

/* A take that does not wait must still get what is there, if that has only to be read. */
static bool is_looking(const struct queue *queue, const struct take *take) {
    const struct consumer *consumer = take->consumer;
    bool is_content = take->answer.size && (consumer->key || consumer->sieve->selector);
    return queue->later && consumer->starved != queue->turns && consumer_wants(queue, consumer) &&
           !is_content;
}

void dispatch_answer(struct queue *queue) {
    while (heap_next_ms(&queue->waits) <= queue->at.core->now_ms) {
        struct take *take = CONTAINER_OF(queue->waits.entries[0].slot, struct take, slot);
        heap_remove(&queue->waits, &take->slot);
        note_fed(queue, take);
    }
    for (struct link *link = queue->fed, *next; link; link = next) {
        struct take *take = CONTAINER_OF(link, struct take, fed);
        next = ring_after(queue->fed, link);
        if (!is_looking(queue, take)) consumer_answer(queue, take);
    }
}
