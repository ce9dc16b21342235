#include "broker/queue.h"

/* In the item's flags, above those of a message. */
enum { STATE_SHIFT = 24, MARK_SHIFT = 28 };
#define LONGEST_BACKOFF_MS (30 * 86400000LL)

static void save(struct queue *queue, const struct loan *loan) {
    struct message *item = loan->item;
    item->item.flags = (uint32_t)loan->state << STATE_SHIFT | loan->marks << MARK_SHIFT;
    item->ref = loan->holder;
    item->number = (uint64_t)loan->failures << 32 | loan->attempt;
    item_touch(queue->at.core, queue->at.instance, &item->item);
}

static GTree *tree_of(const struct queue *queue, const struct loan *loan) {
    return loan->state == LOAN_BACK ? queue->back : loan->state == LOAN_RESTING ? queue->resting : NULL;
}

static void count(struct queue *queue, const struct loan *loan, int change) {
    if (loan->state == LOAN_PUSHED) queue->pushed += change;
    if (!loan->consumer && loan->state == LOAN_PUSHED) queue->orphans_pushed += change;
    if (!loan->consumer && loan->state == LOAN_RESTING) queue->orphans_resting += change;
    if (!loan->holder && loan_is_out(loan)) queue->strays_out += change;
}

static void attach(struct loan *loan, struct consumer *consumer) {
    loan->consumer = consumer;
    ring_append(&consumer->loans, &loan->held);
    consumer->held++;
}

static void enter(struct queue *queue, struct loan *loan) {
    count(queue, loan, 1);
    if (tree_of(queue, loan)) g_tree_insert(tree_of(queue, loan), &loan->id, loan);
    if (loan->item->time_ms) heap_put(&queue->dues, &loan->slot, loan->item->time_ms, loan->id);
    if (loan->consumer) attach(loan, loan->consumer);
}

void loan_orphan(struct queue *queue, struct loan *loan) {
    struct consumer *consumer = loan->consumer;
    if (!consumer) return;
    ring_remove(&consumer->loans, &loan->held);
    consumer->held--;
    count(queue, loan, -1);
    loan->consumer = NULL;
    count(queue, loan, 1);
    consumer_rouse(queue, consumer);
}

void loan_reclaim(struct queue *queue, struct consumer *consumer) {
    if (!queue->orphans_pushed) return;
    GHashTableIter each;
    g_hash_table_iter_init(&each, queue->loans);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct loan *loan = value;
        if (loan->state != LOAN_PUSHED || loan->consumer || loan->holder != consumer->key) continue;
        queue->orphans_pushed--;
        attach(loan, consumer);
    }
}

static void join(struct queue *queue, struct loan *loan) {
    uint64_t incarnation = loan->item->from_incarnation;
    struct enlistment *enlistment = g_hash_table_lookup(queue->enlistments, &incarnation);
    if (!enlistment) {
        enlistment = memory_alloc(sizeof *enlistment);
        *enlistment = (struct enlistment){.incarnation = incarnation};
        g_hash_table_add(queue->enlistments, enlistment);
    }
    ring_append(&enlistment->loans, &loan->joined);
}

static void part(struct queue *queue, struct loan *loan) {
    struct message *item = loan->item;
    struct enlistment *enlistment = g_hash_table_lookup(queue->enlistments, &item->from_incarnation);
    ring_remove(&enlistment->loans, &loan->joined);
    if (!enlistment->loans) g_hash_table_remove(queue->enlistments, &item->from_incarnation);
}

static void leave(struct queue *queue, struct loan *loan) {
    loan_orphan(queue, loan);
    count(queue, loan, -1);
    if (tree_of(queue, loan)) g_tree_remove(tree_of(queue, loan), &loan->id);
    heap_remove(&queue->dues, &loan->slot);
    if (loan->joined.next) part(queue, loan);
    place_release(&queue->at.core->places, loan->item->from);
    loan->item->from = NULL;
    loan->item->from_incarnation = 0;
}

static struct loan *add(struct queue *queue, struct message *item, uint64_t id) {
    struct loan *loan = memory_alloc(sizeof *loan);
    *loan = (struct loan){.item = item, .id = id};
    g_hash_table_insert(queue->loans, &loan->id, loan);
    return loan;
}

void loan_restore(struct queue *queue, struct message *item) {
    struct letter letter = letter_read(message_payload(item));
    struct loan *loan = add(queue, item, letter.id);
    loan->state = item->item.flags >> STATE_SHIFT & 15;
    loan->marks = item->item.flags >> MARK_SHIFT;
    loan->holder = item->ref;
    loan->attempt = (uint32_t)item->number;
    loan->failures = (uint32_t)(item->number >> 32);
    loan->consumer = consumer_find(queue, loan->holder);
    queue->depth++;
    queue->bytes += letter_bytes(&letter);
    enter(queue, loan);
    if (loan->state == LOAN_ENLISTED) join(queue, loan);
    if (loan->state == LOAN_LENT && !loan->consumer) loan_move(queue, loan, LOAN_BACK, NULL, 0);
}

struct loan *loan_new(struct queue *queue, const struct letter *letter) {
    struct message *item =
        holding_add(queue->at.core, queue->at.instance, HOLDING_LOAN, letter->id, letter->packed);
    struct loan *loan = add(queue, item, letter->id);
    loan->state = LOAN_LENT; /* Which is in no index. */
    enter(queue, loan);
    backlog_remove(queue, letter);
    return loan;
}

void loan_move(struct queue *queue, struct loan *loan, enum loan_state state, struct consumer *consumer,
               int64_t due_ms) {
    leave(queue, loan);
    if (state <= LOAN_RESTING) {
        int64_t expire_ms = loan_letter(loan).expire_ms;
        due_ms = state == LOAN_RESTING ? MIN(due_ms, expire_ms) : expire_ms;
    }
    loan->state = state;
    loan->marks &= state == LOAN_BACK ? LOAN_GRACE : 0;
    loan->consumer = consumer;
    if (consumer || state != LOAN_RESTING) loan->holder = consumer ? consumer->key : 0;
    loan->item->time_ms = due_ms == NEVER_MS ? 0 : due_ms;
    enter(queue, loan);
    save(queue, loan);
}

static void address(struct loan *loan, const struct message *from) {
    loan->item->from = place_hold(from->from);
    loan->item->from_incarnation = from->from_incarnation;
}

void loan_push(struct queue *queue, struct loan *loan, struct consumer *consumer) {
    loan_move(queue, loan, LOAN_PUSHED, consumer, NEVER_MS);
    address(loan, consumer->subscription);
}

void loan_enlist(struct queue *queue, struct loan *loan, const struct message *from) {
    loan_move(queue, loan, LOAN_ENLISTED, loan->consumer, NEVER_MS);
    address(loan, from);
    join(queue, loan);
}

void loan_set_reply(struct queue *queue, struct loan *loan, struct bytes reply) {
    struct message *old = loan->item;
    if (reply.size || old->extra_size) {
        loan->item = message_copy(old, reply);
        loan->item->item.id = old->item.id;
        loan->item->item.extent = old->item.extent;
        item_drop(queue->at.core, queue->at.instance, &old->item);
        item_add(queue->at.core, queue->at.instance, LIST_KEPT, &loan->item->item);
    }
    save(queue, loan);
}

void loan_drop(struct queue *queue, struct loan *loan) {
    uint64_t id = loan->id;
    leave(queue, loan);
    item_drop(queue->at.core, queue->at.instance, &loan->item->item);
    g_hash_table_remove(queue->loans, &id);
}

void loan_finish(struct queue *queue, struct loan *loan, struct bytes reply) {
    struct letter letter = loan_letter(loan);
    intake_finish(queue, &letter, reply);
    loan_drop(queue, loan);
}

void loan_bury(struct queue *queue, struct loan *loan, enum reason reason, struct bytes error) {
    struct letter letter = loan_letter(loan);
    intake_bury(queue, &letter, reason, error);
    loan_drop(queue, loan);
}

void loan_fail(struct queue *queue, struct loan *loan, struct bytes error, bool rests) {
    if (++loan->failures >= queue->at.properties.max_attempts) {
        loan_bury(queue, loan, REASON_ATTEMPTS, error);
        return;
    }
    int64_t rest_ms = queue->at.properties.backoff_ms;
    for (uint32_t i = 1; i < loan->failures && rest_ms && rest_ms < LONGEST_BACKOFF_MS; i++) rest_ms *= 2;
    queue->at.totals[TOTAL_RETRIED]++;
    loan->marks = 0;
    if (rests) loan_move(queue, loan, LOAN_RESTING, loan->consumer, queue->at.core->now_ms + rest_ms);
    if (!rests) loan_move(queue, loan, LOAN_BACK, NULL, 0);
}

void loan_fire_due(struct queue *queue) {
    while (heap_next_ms(&queue->dues) <= queue->at.core->now_ms) {
        struct loan *loan = CONTAINER_OF(queue->dues.entries[0].slot, struct loan, slot);
        if (loan->state == LOAN_BACK) {
            loan_bury(queue, loan, REASON_EXPIRED, NO_BYTES);
        } else if (loan->state == LOAN_LEASED) {
            loan_fail(queue, loan, NO_BYTES, false); /* The lease has been back-off enough. */
        } else {
            loan_move(queue, loan, LOAN_BACK, NULL, 0);
        }
    }
}

static int compare_loans(const void *left, const void *right) {
    return compare_numbers(((const struct loan *)left)->id, ((const struct loan *)right)->id);
}

GList *loan_list(struct queue *queue, bool all) {
    GList *list = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, queue->loans);
    for (void *loan; g_hash_table_iter_next(&each, NULL, &loan);)
        if (all || !loan_is_out(loan)) list = g_list_prepend(list, loan);
    return g_list_sort(list, compare_loans);
}
