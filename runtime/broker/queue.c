/* A queue as a process: what arrives, its turns, and its end. */
#include "broker/queue.h"

#include "base/pack.h"

enum { LETTERS_A_TURN = 4096 };

void queue_keep_ask(struct queue *queue, struct message *ask) {
    if (!queue_stores_ask(queue, ask)) return;
    ask->item.id = broker_ask_id(ask);
    item_add(queue->at.core, queue->at.instance, LIST_KEPT, &ask->item);
}

struct message *queue_release_ask(struct queue *queue, struct message *ask) {
    if (queue_stores_ask(queue, ask)) item_remove(queue->at.core, queue->at.instance, &ask->item);
    return ask;
}

void queue_abandon_ask(struct queue *queue, struct message *ask, bool ending) {
    if (ending) {
        post_ended(queue->at.core, queue->at.instance, queue_release_ask(queue, ask));
    } else if (!queue_stores_ask(queue, ask)) {
        message_free(&queue->at.core->places, ask);
    }
}

static void on_request(struct queue *queue, struct message *ask) {
    struct core *core = queue->at.core;
    struct broker_request request = broker_request_of(ask);
    if (request.verb == BROKER_SUBSCRIBE && broker_asker_is_gone(core, ask)) {
        message_free(&core->places, ask); /* It was on its way at a crash. */
        return;
    }
    switch (request.verb) {
    case BROKER_SUBSCRIBE: consumer_subscribe(queue, ask); return;
    case BROKER_TAKE: take_begin(queue, ask); return;
    case BROKER_ACK:
    case BROKER_NACK: verdict_on_receipt(queue, ask, &request); return;
    case BROKER_PEEK: job_begin(queue, ask); return;
    case BROKER_PURGE: job_purge(queue, ask); return;
    case BROKER_UNSUBSCRIBE: consumer_unsubscribe(queue, holding_id(HOLDING_CLIENT, request.consumer)); break;
    case BROKER_SETTLE: verdict_settle(queue, ask->from_incarnation, request.count); break;
    case BROKER_CONFIGURE:
        destination_configure(&queue->at, ask);
        consumer_balance(queue);
        for (struct link *link = queue->active; link; link = ring_after(queue->active, link))
            consumer_rouse(queue, CONTAINER_OF(link, struct consumer, link));
        return;
    default: break;
    }
    broker_answer(core, queue->at.instance, ask, NO_BYTES);
}

static bool on_withdrawal(struct queue *queue, struct message *withdrawal) {
    struct message *call = item_find(queue->at.instance, LIST_KEPT, broker_ask_id(withdrawal));
    if (call && call->item.kind == MESSAGE_CALL) {
        intake_withdraw(queue, call, withdrawal);
    } else if (!take_withdraw(queue, withdrawal) && !call) {
        return false;
    }
    message_free(&queue->at.core->places, withdrawal);
    return true;
}

/* Whether it would make a queue, were there none. */
static bool is_for_any(const struct message *message) {
    enum message_kind kind = message->item.kind;
    return kind == MESSAGE_SEND || kind == MESSAGE_CALL || kind == MESSAGE_SUBSCRIBE ||
           (kind == MESSAGE_BROKER && (message->number || broker_request_of(message).verb == BROKER_PEEK));
}

static bool on_arrival(struct core *core, struct instance *instance, struct message *message) {
    struct queue *queue = instance->extras->built;
    if (UNLIKELY(instance->phase) && is_for_any(message)) {
        destination_put_off(&queue->at, message);
        return true;
    }
    switch (message->item.kind) {
    case MESSAGE_SEND:
    case MESSAGE_CALL: intake_put(queue, message); return true;
    case MESSAGE_REPLY: verdict_on_reply(queue, message); return true;
    case MESSAGE_BROKER: on_request(queue, message); return true;
    case MESSAGE_SUBSCRIBE: consumer_subscribe(queue, message); return true;
    case MESSAGE_WITHDRAW: return on_withdrawal(queue, message);
    case MESSAGE_REDELIVER:
        if (!instance->phase) job_begin(queue, message);
        return !instance->phase;
    case MESSAGE_UNSUBSCRIBE:
        consumer_unsubscribe(queue, broker_subscription_id(message));
        message_free(&core->places, message);
        return true;
    default: return false;
    }
}

static int compare_ids(const void *left, const void *right) {
    return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void restore(struct queue *queue) {
    struct instance *instance = queue->at.instance;
    backlog_restore(queue);
    EACH_ITEM(struct message, kept, instance, LIST_KEPT)
    if (holding_is(kept, HOLDING_SIEVE)) sieve_restore(queue, kept);
    consumer_restore_all(queue);
    GQueue asks = G_QUEUE_INIT;
    EACH_ITEM(struct message, kept, instance, LIST_KEPT) {
        queue->producers += holding_is(kept, HOLDING_PRODUCER);
        if (kept->item.kind == MESSAGE_BROKER || kept->item.kind == MESSAGE_REDELIVER)
            g_queue_push_tail(&asks, kept);
        if (holding_is(kept, HOLDING_LOAN)) loan_restore(queue, kept);
    }
    for (struct message *ask; (ask = g_queue_pop_head(&asks));)
        (ask->item.kind == MESSAGE_BROKER ? on_request : job_begin)(queue, queue_release_ask(queue, ask));
    verdict_inquire(queue);
}

static bool is_owned(struct bytes path) {
    struct bytes id = path_id(path);
    return id.size && id.data[0] == BROKER_OWNED[0];
}

static void start(struct core *core, struct instance *instance, const struct message *spawn) {
    destination_start(core, instance, spawn);
    if (is_owned(instance_path(instance)))
        holding_bind(core, instance, spawn->from ? core->options.run : spawn->from_incarnation);
}

static void *wake(struct core *core, struct instance *instance) {
    struct queue *queue = memory_zeroed(sizeof *queue);
    destination_open(&queue->at, core, instance);
    queue->owned = is_owned(instance_path(instance));
    queue->orphaned = queue->owned && holding_is_bereft(core, instance);
    queue->published = built_in_adopts(core, instance_path(instance));
    queue->sheets = g_ptr_array_new();
    queue->sieves = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, sieve_free);
    queue->loans = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free);
    queue->enlistments = g_hash_table_new_full(g_int64_hash, g_int64_equal, free, NULL);
    queue->consumers = g_hash_table_new(g_int64_hash, g_int64_equal);
    queue->back = g_tree_new(compare_ids);
    queue->resting = g_tree_new(compare_ids);
    restore(queue);
    return queue;
}

static void let_sleep(struct core *core, void *mind) {
    (void)core;
    struct queue *queue = mind;
    consumer_close_all(queue, false);
    job_close_all(queue, false);
    backlog_close(queue);
    sieve_forget_nodes(&queue->everything);
    heap_free(&queue->dues);
    heap_free(&queue->waits);
    g_tree_destroy(queue->back);
    g_tree_destroy(queue->resting);
    GHashTable *tables[] = {queue->sieves, queue->loans, queue->enlistments, queue->consumers};
    for (size_t i = 0; i < COUNT_OF(tables); i++) g_hash_table_destroy(tables[i]);
    g_ptr_array_unref(queue->sheets);
    destination_close(&queue->at);
    free(queue);
}

/* A consumer answers a withdrawal at once. So what it has not begun is only in the dead letters, and what it
 * has just finished is not there. */
static void begin_closing(struct queue *queue) {
    struct core *core = queue->at.core;
    queue->closing = true;
    for (GList *list = loan_list(queue, true); list; list = g_list_delete_link(list, list)) {
        const struct loan *loan = list->data;
        if (loan->state != LOAN_PUSHED) continue;
        struct message *withdrawal = message_bare(MESSAGE_WITHDRAW);
        withdrawal->ref = loan->id;
        withdrawal->number = STEMMA_TIMEOUT;
        post_to(core, queue->at.instance, loan->item->from, loan->item->from_incarnation, withdrawal);
    }
    destination_tell_subscribers(&queue->at);
    consumer_close_all(queue, true);
    job_close_all(queue, true);
}

/* False until all that it held is in the dead letters. */
static bool drain(struct queue *queue) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    if (!queue->closing) begin_closing(queue);
    if (queue->pushed) return false;
    for (GList *list = loan_list(queue, true); list; list = g_list_delete_link(list, list))
        loan_bury(queue, list->data, REASON_TERMINATED, NO_BYTES);
    for (struct letter letter; sieve_seek(queue, &queue->everything, &letter) == FOUND;) {
        intake_bury(queue, &letter, REASON_TERMINATED, NO_BYTES);
        backlog_remove(queue, &letter);
    }
    if (queue->backlog) return false;
    EACH_ITEM(struct message, message, instance, LIST_ASIDE) {
        if (message_has(message, MESSAGE_ASKS)) continue; /* The core answers those. */
        struct letter letter = letter_of(core, message);
        letter_bury(&queue->at, &letter, REASON_TERMINATED);
        item_drop(core, instance, &message->item);
    }
    return true;
}

static void work(struct queue *queue) {
    struct instance *instance = queue->at.instance;
    bool runs = !instance_has(instance, INSTANCE_SUSPENDED);
    if (runs) loan_fire_due(queue);
    intake_admit(queue);
    queue->later |= queue->doubts > 0;
    if (intake_trim(queue) && runs && !queue->doubts) dispatch_serve(queue);
    if (runs) backlog_expire(queue);
    job_run_all(queue);
    int64_t depth = queue->depth;
    intake_admit(queue); /* What has expired has made room. */
    if (queue->depth > depth) built_in_again(queue->at.core, instance);
    dispatch_answer(queue);
    int64_t due_ms = heap_next_ms(&queue->waits), sweep_ms = heap_next_ms(&queue->expiries);
    if (runs) due_ms = MIN(due_ms, heap_next_ms(&queue->dues));
    if (runs && sweep_ms > queue->at.core->now_ms) due_ms = MIN(due_ms, sweep_ms);
    destination_rest(&queue->at, !queue->depth && !queue->active && !queue->singles, due_ms);
}

static void take_turn(struct core *core, struct instance *instance) {
    struct queue *queue = instance->extras->built;
    queue->turns++;
    queue->budget = LETTERS_A_TURN;
    queue->later = false;
    if (locality_is(&queue->at, LOCALITY_ONLY)) queue->layout = locality_layout(core);
    if (!instance->phase && queue->orphaned) {
        ending_begin(core, instance, STATUS_COMPLETED, NO_BYTES);
        built_in_again(core, instance);
    } else if (!instance->phase) {
        work(queue);
    } else if (drain(queue)) {
        instance->flags &= ~INSTANCE_LINGERS;
    }
    if (queue->later && queue->budget <= 0) built_in_again(core, instance);
    bool busy = queue->later || queue->client_count || queue->singles || queue->owned ||
                (locality_is(&queue->at, LOCALITY_ONLY) && queue->hungry && queue_waiting(queue));
    instance->flags = (instance->flags & ~INSTANCE_BUSY) | (busy ? INSTANCE_BUSY : 0);
}

static void bereave(struct core *core, struct instance *instance) {
    struct queue *queue = instance->extras->built;
    if (!instance_has(instance, INSTANCE_BUSY | INSTANCE_READY)) return;
    queue->orphaned = queue->owned && holding_is_bereft(core, instance);
    consumer_bereave(queue);
    core_ready(core, instance);
}

static void seal(struct core *core, struct instance *instance) {
    take_seal_all(instance->extras->built);
    backlog_seal(instance->extras->built);
    destination_seal(core, instance);
}

static void show(struct core *core, struct instance *instance, struct buffer *out) {
    struct queue *queue = instance->extras->built;
    int64_t oldest_ms = backlog_oldest_ms(queue);
    for (GList *list = loan_list(queue, true); list; list = g_list_delete_link(list, list))
        oldest_ms = MIN(oldest_ms, loan_letter(list->data).sent_ms);
    const struct {
        const char *name;
        int64_t value;
    } figures[] = {{"depth", queue->depth},
                   {"waiting", queue_waiting(queue)},
                   {"unfinished", queue->depth - queue_waiting(queue)},
                   {"bytes", queue->bytes},
                   {"consumers", queue->active_count},
                   {"backups", queue->backup_count}};
    destination_show(&queue->at, out, COUNT_OF(figures) + (oldest_ms != NEVER_MS));
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        pack_text(out, figures[i].name);
        pack_int64(out, figures[i].value);
    }
    if (oldest_ms == NEVER_MS) return;
    pack_text(out, "oldest");
    pack_double(out, (double)MAX(core->now_ms - oldest_ms, 0) / 1000);
}

const struct built_in queue_process = {.name = "queue",
                                       .on_demand = true,
                                       .check = destination_check,
                                       .is_reserved = is_owned,
                                       .start = start,
                                       .wake = wake,
                                       .sleep = let_sleep,
                                       .deliver = on_arrival,
                                       .turn = take_turn,
                                       .bereave = bereave,
                                       .lose = destination_lose,
                                       .seal = seal,
                                       .show = show,
                                       .rescue = broker_rescue};
