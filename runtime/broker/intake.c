/* A call is kept beside its letter, with that one's id as its `number`, until it is answered. */
#include "base/pack.h"
#include "broker/queue.h"

static bool has_room(const struct queue *queue, const struct letter *letter) {
    const struct properties *properties = &queue->at.properties;
    return queue->depth < properties->max_messages &&
           queue->bytes <= properties->max_bytes - letter_bytes(letter);
}

/* Why no amount of room would help, or NULL. */
static const char *objection(struct queue *queue, const struct letter *letter) {
    const struct properties *properties = &queue->at.properties;
    if (letter_bytes(letter) > properties->max_message_bytes) return "it is larger than max_message_bytes";
    if (letter_bytes(letter) > properties->max_bytes) return "it is larger than max_bytes";
    if (queue->producers >= properties->max_producers &&
        !holding_find(queue->at.instance, HOLDING_PRODUCER, letter->producer))
        return "max_producers others have unfinished messages there";
    return NULL;
}

static void count_producer(struct queue *queue, uint64_t key, int change) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    struct message *producer = holding_find(instance, HOLDING_PRODUCER, key);
    if (!producer && change < 0) return; /* A purge has started the count afresh. */
    queue->producers += !producer;
    if (!producer) producer = holding_add(core, instance, HOLDING_PRODUCER, key, NO_BYTES);
    producer->number += (uint64_t)change;
    queue->producers -= !producer->number;
    (producer->number ? item_touch : item_drop)(core, instance, &producer->item);
}

static void accept_letter(struct queue *queue, struct message *message, struct letter *letter) {
    struct core *core = queue->at.core;
    bool calls = message->item.kind == MESSAGE_CALL;
    if (queue->at.properties.max_producers == UNLIMITED) letter->producer = 0;
    if (letter->producer) count_producer(queue, letter->producer, 1);
    if (calls) letter->caller = broker_ask_id(message);
    backlog_append(queue, letter);
    queue->depth++;
    queue->bytes += letter_bytes(letter);
    queue->at.totals[TOTAL_RECEIVED]++;
    if (calls) {
        struct message *call = message_stub(message);
        call->item.id = letter->caller;
        call->number = letter->id;
        item_add(core, queue->at.instance, LIST_KEPT, &call->item);
    } else {
        post_reply(core, queue->at.instance, message, MESSAGE_OK, NO_BYTES);
    }
    message_free(&core->places, message);
}

/* Nobody could be slowed for a dead letter, so it does not wait. */
static bool must_wait(struct queue *queue, const struct letter *letter, bool behind_others) {
    return queue->at.properties.when_full == WHEN_FULL_WAIT && !letter->dead &&
           (behind_others || !has_room(queue, letter)) && !objection(queue, letter);
}

static void decide(struct queue *queue, struct message *message, struct letter *letter) {
    const char *why = objection(queue, letter);
    if (!why && queue->at.properties.when_full == WHEN_FULL_REFUSE && !has_room(queue, letter))
        why = "the queue is full";
    if (why) letter_refuse(&queue->at, message, why);
    if (!why) accept_letter(queue, message, letter);
}

/* Of one from its topic, which may have named the only node whose connections are to get it. */
static bool selects(const struct queue *queue, const struct message *message, const struct letter *letter) {
    uint64_t only =
        queue->owned && queue->at.core->options.roster ? broker_request_of(message).receipt.life : 0;
    return selector_match(queue->at.selector, letter->headers) &&
           (only == ANY_NODE || holding_find(queue->at.instance, HOLDING_RUN, only));
}

void intake_put(struct queue *queue, struct message *message) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    if (!message_has(message, MESSAGE_DEAD) && !deliver_admits(core, instance, message)) return;
    letter_stamp(core, message);
    struct letter letter = letter_of(core, message);
    if (message_has(message, MESSAGE_PUBLISHED) && !selects(queue, message, &letter)) {
        message_free(&core->places, message);
    } else if (must_wait(queue, &letter, instance->mail)) {
        item_add(core, instance, LIST_ASIDE, &message->item);
        pressure_hold(core, instance, message);
    } else {
        decide(queue, message, &letter);
    }
}

void intake_admit(struct queue *queue) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    for (struct message *message; (message = item_first(instance, LIST_ASIDE));) {
        struct letter letter = letter_of(core, message);
        if (must_wait(queue, &letter, false)) return;
        pressure_pass(core, instance, message);
        item_remove(core, instance, &message->item);
        decide(queue, message, &letter);
    }
    if (instance_list(instance, LIST_HOLDING)) pressure_release(core, instance);
}

static struct loan *first_of(GTree *tree) {
    GTreeNode *node = g_tree_node_first(tree);
    return node ? g_tree_node_value(node) : NULL;
}

bool intake_trim(struct queue *queue) {
    const struct properties *properties = &queue->at.properties;
    while (properties->when_full == WHEN_FULL_DROP_OLDEST &&
           (queue->depth > properties->max_messages || queue->bytes > properties->max_bytes)) {
        struct loan *back = first_of(queue->back), *resting = first_of(queue->resting);
        if (back || resting) {
            loan_bury(queue, !resting || (back && back->id < resting->id) ? back : resting, REASON_FULL,
                      NO_BYTES);
            continue;
        }
        struct letter letter;
        enum found found = sieve_seek(queue, &queue->everything, &letter);
        if (found != FOUND) return found == FOUND_NONE;
        intake_bury(queue, &letter, REASON_FULL, NO_BYTES);
        backlog_remove(queue, &letter);
    }
    return true;
}

/* Gives the call that still waits, on no list, or NULL. */
static struct message *retire(struct queue *queue, const struct letter *letter) {
    struct message *call = letter->caller ? item_find(queue->at.instance, LIST_KEPT, letter->caller) : NULL;
    queue->depth--;
    queue->bytes -= letter_bytes(letter);
    if (letter->producer) count_producer(queue, letter->producer, -1);
    destination_use(&queue->at);
    if (call) item_remove(queue->at.core, queue->at.instance, &call->item);
    return call;
}

void intake_finish(struct queue *queue, const struct letter *letter, struct bytes reply) {
    struct message *call = retire(queue, letter);
    queue->at.totals[TOTAL_FINISHED]++;
    if (call) broker_answer(queue->at.core, queue->at.instance, call, reply);
}

static void tell_expired(struct queue *queue, const struct letter *letter, struct message *call) {
    struct core *core = queue->at.core;
    const struct loan *loan = loan_find(queue, letter->id);
    bool begun = loan && loan->attempt;
    struct error error;
    error_set(&error, STEMMA_TIMEOUT, "no consumer of %.*s answered in time",
              BYTES_ARGS(place_path(call->to)));
    buffer_recycle(&core->scratch);
    error_pack(&core->scratch, &error, 1);
    pack_text(&core->scratch, "begun");
    pack_flag(&core->scratch, begun);
    post_reply(core, queue->at.instance, call, begun ? 0 : MESSAGE_TRY_AGAIN, buffer_bytes(&core->scratch));
    message_free(&core->places, call);
}

void intake_bury(struct queue *queue, const struct letter *letter, enum reason reason, struct bytes error) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    struct message *call = retire(queue, letter);
    letter_bury(&queue->at, letter, reason);
    if (!call) return;
    if (error.size) {
        post_reply(core, instance, call, 0, error);
        message_free(&core->places, call);
    } else if (reason == REASON_EXPIRED) {
        tell_expired(queue, letter, call);
    } else if (reason == REASON_TERMINATED) {
        post_ended(core, instance, call);
    } else {
        post_refusal(core, instance, call, reason == REASON_FULL ? STEMMA_FULL : STEMMA_FAILED,
                     reason == REASON_FULL
                         ? "%.*s has dropped the message, to make room"
                         : "no consumer of %.*s has acknowledged the message in max_attempts",
                     BYTES_ARGS(instance_path(instance)));
    }
}

void intake_forget(struct queue *queue, const struct letter *letter, const char *why) {
    struct message *call = retire(queue, letter);
    if (call) post_refusal(queue->at.core, queue->at.instance, call, STEMMA_ENDED, "%s", why);
}

bool intake_is_stale(struct queue *queue, const struct letter *letter) {
    return letter->expire_ms <= queue->at.core->now_ms ||
           (letter->caller && !item_find(queue->at.instance, LIST_KEPT, letter->caller));
}

void intake_withdraw(struct queue *queue, struct message *call, const struct message *withdrawal) {
    struct core *core = queue->at.core;
    struct loan *loan = loan_find(queue, call->number);
    if (loan && !loan_is_out(loan)) {
        loan_bury(queue, loan, REASON_EXPIRED, NO_BYTES);
        return;
    }
    deliver_give_up(core, queue->at.instance, call, (enum error_code)withdrawal->number,
                    message_payload(withdrawal), loan);
    if (!loan) item_drop(core, queue->at.instance, &call->item);
}
