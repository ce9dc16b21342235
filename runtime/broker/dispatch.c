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

static uint64_t node_of(const struct queue *queue, const struct consumer *consumer) {
    const struct message *subscription = consumer->subscription;
    return locality_node(queue->at.core, subscription ? place_path(subscription->from) : NO_BYTES,
                         consumer->run);
}

/* The next letter for a consumer. Unless it has come back, it is still in the backlog. */
struct choice {
    struct letter letter;
    struct loan *loan;
};

static bool pick_returned(struct queue *queue, const struct selector *selector, uint64_t node,
                          struct choice *choice) {
    for (GTreeNode *each = g_tree_node_first(queue->back); each; each = g_tree_node_next(each)) {
        struct loan *loan = g_tree_node_value(each);
        *choice = (struct choice){loan_letter(loan), loan};
        if (selector_match(selector, choice->letter.headers) &&
            locality_allows(queue->at.core, &choice->letter, node))
            return true;
    }
    return false;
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

static enum found pick(struct queue *queue, const struct consumer *consumer, struct choice *choice) {
    struct sieve *sieve = consumer->sieve;
    uint64_t node = locality_is(&queue->at, LOCALITY_ONLY) ? node_of(queue, consumer) : ANY_NODE;
    if (pick_returned(queue, sieve->selector, node, choice)) return FOUND;
    if (is_backing_off(queue, consumer)) return FOUND_NONE;
    for (choice->loan = NULL;;) {
        enum found found = sieve_seek_local(queue, sieve, node, &choice->letter);
        if (found != FOUND || !intake_is_stale(queue, &choice->letter)) return found;
        intake_bury(queue, &choice->letter, REASON_EXPIRED, NO_BYTES);
        backlog_remove(queue, &choice->letter);
    }
}

/* A hungry consumer on the letter's own node, if this one is not there; or NULL. */
static struct consumer *find_nearer(struct queue *queue, const struct consumer *consumer,
                                    const struct letter *letter) {
    uint64_t origin = locality_node(queue->at.core, letter->sender, letter->node);
    if (origin == ANY_NODE || origin == node_of(queue, consumer)) return NULL;
    for (struct link *link = queue->hungry; link; link = ring_after(queue->hungry, link)) {
        struct consumer *other = CONTAINER_OF(link, struct consumer, hungry);
        if (node_of(queue, other) == origin && consumer_wants(queue, other) &&
            selector_match(other->sieve->selector, letter->headers))
            return other;
    }
    return NULL;
}

/* Takes the one whose turn it is out of the line. One that lets another go first stays at its head. */
static enum found pick_next(struct queue *queue, struct consumer **consumer, struct choice *choice) {
    enum found found = pick(queue, *consumer, choice);
    struct consumer *nearer = found == FOUND && locality_is(&queue->at, LOCALITY_PREFER)
                                  ? find_nearer(queue, *consumer, &choice->letter)
                                  : NULL;
    if (nearer) *consumer = nearer;
    ring_remove(&queue->hungry, &(*consumer)->hungry);
    return nearer ? pick(queue, nearer, choice) : found;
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
    if (--take->left == 0 || take->answer.size >= most_bytes) take_answer(queue, take);
}

void dispatch_serve(struct queue *queue) {
    struct link *starved = NULL, *unserved = NULL;
    while (queue->hungry && queue_waiting(queue)) {
        struct consumer *consumer = CONTAINER_OF(queue->hungry, struct consumer, hungry);
        if (!consumer_wants(queue, consumer)) {
            ring_shift(&queue->hungry);
            continue;
        }
        struct choice choice;
        enum found found = pick_next(queue, &consumer, &choice);
        if (found == FOUND_NONE) consumer->starved = queue->turns;
        if (found == FOUND) {
            give(queue, consumer, choice.loan ? choice.loan : loan_new(queue, &choice.letter));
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
        if (!is_looking(queue, take)) take_answer(queue, take);
    }
}
