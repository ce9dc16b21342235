/* An instance's subscription is an item. A client's is in memory alone, and so keeps the queue resident. */
#include "broker/queue.h"

enum { DEFAULT_LEASE_MS = 30000, AMPLE_PREFETCH = 1000 };

int64_t consumer_prefetch(const struct queue *queue, const struct consumer *consumer) {
    const struct properties *properties = &queue->at.properties;
    if (consumer->prefetch == BROKER_AMPLE)
        return properties->has_prefetch ? properties->prefetch : AMPLE_PREFETCH;
    return consumer->prefetch ? consumer->prefetch : properties->prefetch;
}

bool consumer_wants(const struct queue *queue, const struct consumer *consumer) {
    return consumer->active && consumer->held < consumer_prefetch(queue, consumer) &&
           (consumer->subscription || consumer->takes);
}

void consumer_rouse(struct queue *queue, struct consumer *consumer) {
    if (!consumer->hungry.next && consumer_wants(queue, consumer))
        ring_append(&queue->hungry, &consumer->hungry);
}

static void set_active(struct queue *queue, struct consumer *consumer, bool active) {
    ring_remove(active ? &queue->backups : &queue->active, &consumer->link);
    ring_append(active ? &queue->active : &queue->backups, &consumer->link);
    if (!active) queue->backups = &consumer->link; /* It has waited longer than those. */
    consumer->active = active;
    queue->active_count += active ? 1 : -1;
    queue->backup_count -= active ? 1 : -1;
    consumer_rouse(queue, consumer);
}

void consumer_balance(struct queue *queue) {
    while (queue->active_count > queue->at.properties.max_active)
        set_active(queue, CONTAINER_OF(ring_last(queue->active), struct consumer, link), false);
    while (queue->backups && queue->active_count < queue->at.properties.max_active)
        set_active(queue, CONTAINER_OF(queue->backups, struct consumer, link), true);
}

/* Takes the hold on the sieve. `subscription` is NULL for a client. */
static void enrol(struct queue *queue, uint64_t key, const struct message *subscription, struct sieve *sieve,
                  uint32_t prefetch) {
    struct consumer *consumer = consumer_find(queue, key);
    if (consumer) {
        sieve_release(queue, consumer->sieve);
    } else {
        consumer = memory_alloc(sizeof *consumer);
        *consumer = (struct consumer){.key = key};
        g_hash_table_insert(queue->consumers, &consumer->key, consumer);
        ring_append(&queue->backups, &consumer->link);
        queue->backup_count++;
        queue->client_count += !subscription;
        if (subscription) loan_reclaim(queue, consumer);
    }
    consumer->subscription = subscription;
    consumer->sieve = sieve;
    consumer->prefetch = prefetch;
    consumer_balance(queue);
    consumer_rouse(queue, consumer);
}

static int compare_subscriptions(const void *left, const void *right) {
    return compare_numbers(((const struct message *)left)->number, ((const struct message *)right)->number);
}

void consumer_restore_all(struct queue *queue) {
    GList *all = NULL;
    EACH_ITEM(struct message, kept, queue->at.instance, LIST_KEPT)
    if (kept->item.kind == MESSAGE_SUBSCRIBE) all = g_list_prepend(all, kept);
    for (all = g_list_sort(all, compare_subscriptions); all; all = g_list_delete_link(all, all)) {
        const struct message *kept = all->data;
        struct broker_request request = broker_request_of(kept);
        struct sieve *sieve;
        struct error unused; /* It has compiled before. */
        if (sieve_hold(queue, request.selector, &sieve, &unused) == 0)
            enrol(queue, kept->item.id, kept, sieve, request.count);
    }
}

/* `backups` is how many may wait. */
static int check_seat(const struct queue *queue, int64_t backups, struct error *error) {
    if (queue->active_count < queue->at.properties.max_active || queue->backup_count < backups) return 0;
    return error_set(error, STEMMA_FULL, "%.*s has as many consumers as it may",
                     BYTES_ARGS(instance_path(queue->at.instance)));
}

void consumer_subscribe(struct queue *queue, struct message *ask) {
    struct broker_request request = broker_request_of(ask);
    bool of_instance = ask->item.kind == MESSAGE_SUBSCRIBE;
    uint64_t key = of_instance ? broker_subscription_id(ask) : request.consumer;
    struct sieve *sieve;
    struct error error;
    if ((!consumer_find(queue, key) && check_seat(queue, queue->at.properties.max_backup, &error)) ||
        sieve_hold(queue, request.selector, &sieve, &error)) {
        broker_refuse(queue->at.core, queue->at.instance, ask, &error);
        return;
    }
    enrol(queue, key, of_instance ? ask : NULL, sieve, request.count);
    if (of_instance) destination_keep_subscription(&queue->at, ask);
    if (!of_instance) broker_answer(queue->at.core, queue->at.instance, ask, NO_BYTES);
}

/* Gives its ask, which is still kept. */
static struct message *free_take(struct queue *queue, struct take *take) {
    struct message *ask = take->ask;
    if (take->link.next) ring_remove(&take->consumer->takes, &take->link);
    if (take->fed.next) ring_remove(&queue->fed, &take->fed);
    heap_remove(&queue->waits, &take->slot);
    buffer_free(&take->answer);
    free(take);
    return ask;
}

/* It has no takes or loans left. Its sieve is the caller's to let go of. */
static void free_consumer(struct queue *queue, struct consumer *consumer) {
    if (consumer->hungry.next) ring_remove(&queue->hungry, &consumer->hungry);
    if (consumer->key) {
        ring_remove(consumer->active ? &queue->active : &queue->backups, &consumer->link);
        --*(consumer->active ? &queue->active_count : &queue->backup_count);
        queue->client_count -= !consumer->subscription;
        g_hash_table_remove(queue->consumers, &consumer->key);
    } else {
        ring_remove(&queue->singles, &consumer->link);
        queue->single_count--;
    }
    free(consumer);
}

void consumer_answer(struct queue *queue, struct take *take) {
    struct consumer *consumer = take->consumer;
    post_reply(queue->at.core, queue->at.instance, take->ask, MESSAGE_OK, buffer_bytes(&take->answer));
    message_free(&queue->at.core->places, queue_release_ask(queue, free_take(queue, take)));
    if (consumer->key) return;
    queue->at.used_ms = queue->at.core->now_ms;
    sieve_release(queue, consumer->sieve);
    free_consumer(queue, consumer);
}

void consumer_unsubscribe(struct queue *queue, uint64_t key) {
    struct consumer *consumer = consumer_find(queue, key);
    if (!consumer) return;
    for (struct link *link; (link = ring_shift(&consumer->takes));)
        consumer_answer(queue, CONTAINER_OF(link, struct take, link));
    while (consumer->loans) {
        struct loan *loan = CONTAINER_OF(consumer->loans, struct loan, held);
        if (loan->state == LOAN_LENT) {
            loan_move(queue, loan, LOAN_BACK, NULL, 0);
        } else {
            loan_orphan(queue, loan);
        }
    }
    struct item *item = consumer->subscription ? item_find(queue->at.instance, LIST_KEPT, key) : NULL;
    sieve_release(queue, consumer->sieve);
    free_consumer(queue, consumer);
    if (item) item_drop(queue->at.core, queue->at.instance, item);
    destination_use(&queue->at);
    consumer_balance(queue);
}

static int find_taker(struct queue *queue, const struct broker_request *request, struct consumer **taker,
                      struct error *error) {
    if (request->consumer) {
        *taker = consumer_find(queue, request->consumer);
        return *taker ? 0 : error_set(error, STEMMA_ENDED, "the subscription has ended");
    }
    struct sieve *sieve;
    if (check_seat(queue, 0, error) || sieve_hold(queue, request->selector, &sieve, error))
        return (int)error->code;
    *taker = memory_alloc(sizeof **taker);
    **taker = (struct consumer){.sieve = sieve, .active = true};
    ring_append(&queue->singles, &(*taker)->link);
    queue->single_count++;
    return 0;
}

void consumer_take(struct queue *queue, struct message *ask) {
    struct core *core = queue->at.core;
    struct broker_request request = broker_request_of(ask);
    struct consumer *consumer = NULL;
    struct error error;
    /* A transaction says which run it is of. One of an earlier run is about to abort. */
    if (request.tx.size && request.receipt.life != core->options.run) {
        broker_answer(core, queue->at.instance, ask, NO_BYTES);
        return;
    }
    if (find_taker(queue, &request, &consumer, &error) || !consumer) {
        broker_refuse(core, queue->at.instance, ask, &error);
        return;
    }
    struct take *take = memory_alloc(sizeof *take);
    *take = (struct take){.ask = ask, .consumer = consumer, .left = MAX(request.count, 1)};
    if (!request.consumer && !request.tx.size)
        take->lease_ms = request.lease_ms ? request.lease_ms : DEFAULT_LEASE_MS;
    if (request.wait_ms != NEVER_MS)
        heap_put(&queue->waits, &take->slot, core->now_ms + request.wait_ms, ask->ref);
    ring_append(&consumer->takes, &take->link);
    queue_keep_ask(queue, ask);
    consumer_rouse(queue, consumer);
}

bool consumer_withdraw(struct queue *queue, const struct message *withdrawal) {
    struct link *const rings[] = {queue->singles, queue->active, queue->backups};
    for (size_t i = 0; i < COUNT_OF(rings); i++) {
        for (struct link *each = rings[i]; each; each = ring_after(rings[i], each)) {
            struct link *takes = CONTAINER_OF(each, struct consumer, link)->takes;
            for (struct link *link = takes; link; link = ring_after(takes, link)) {
                struct take *take = CONTAINER_OF(link, struct take, link);
                if (take->ask->ref != withdrawal->ref ||
                    take->ask->from_incarnation != withdrawal->from_incarnation)
                    continue;
                consumer_answer(queue, take);
                return true;
            }
        }
    }
    return false;
}

static void close_consumer(struct queue *queue, struct consumer *consumer, bool ending) {
    for (struct link *link; (link = ring_shift(&consumer->takes));)
        queue_abandon_ask(queue, free_take(queue, CONTAINER_OF(link, struct take, link)), ending);
    while (consumer->loans) loan_orphan(queue, CONTAINER_OF(consumer->loans, struct loan, held));
    free_consumer(queue, consumer);
}

void consumer_close_all(struct queue *queue, bool ending) {
    struct link *const rings[] = {queue->singles, queue->active, queue->backups};
    GList *all = NULL;
    for (size_t i = 0; i < COUNT_OF(rings); i++)
        for (struct link *link = rings[i]; link; link = ring_after(rings[i], link))
            all = g_list_prepend(all, CONTAINER_OF(link, struct consumer, link));
    for (; all; all = g_list_delete_link(all, all)) close_consumer(queue, all->data, ending);
}
