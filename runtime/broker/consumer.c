/* A subscription is an item, whose id is its consumer's key. A client's keeps the queue resident, to hear
 * when that client's node has gone. */
#include "broker/queue.h"

enum { AMPLE_PREFETCH = 1000 };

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

/* Takes the hold on the sieve. */
static void enrol(struct queue *queue, const struct message *kept, struct sieve *sieve, uint32_t prefetch) {
    const struct message *subscription = kept->item.kind == MESSAGE_SUBSCRIBE ? kept : NULL;
    struct consumer *consumer = consumer_find(queue, kept->item.id);
    if (consumer) {
        sieve_release(queue, consumer->sieve);
    } else {
        consumer = memory_alloc(sizeof *consumer);
        *consumer = (struct consumer){.key = kept->item.id, .run = subscription ? 0 : kept->ref};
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
    EACH_ITEM(struct message, kept, queue->at.instance, LIST_KEPT) {
        bool of_client = holding_is(kept, HOLDING_CLIENT);
        if (of_client && !core_run_is_live(queue->at.core, kept->ref)) {
            item_drop(queue->at.core, queue->at.instance, &kept->item);
        } else if (of_client || kept->item.kind == MESSAGE_SUBSCRIBE) {
            all = g_list_prepend(all, kept);
        }
    }
    for (all = g_list_sort(all, compare_subscriptions); all; all = g_list_delete_link(all, all)) {
        const struct message *kept = all->data;
        struct broker_request request;
        broker_read_request(kept->from ? message_extra(kept) : message_payload(kept), &request);
        struct sieve *sieve;
        struct error unused; /* It has compiled before. */
        if (sieve_hold(queue, request.selector, &sieve, &unused) == 0)
            enrol(queue, kept, sieve, request.count);
    }
}

/* `backups` is how many may wait. */
static int check_seat(const struct queue *queue, int64_t backups, struct error *error) {
    if (queue->active_count < queue->at.properties.max_active || queue->backup_count < backups) return 0;
    return error_set(error, STEMMA_FULL, "%.*s has as many consumers as it may",
                     BYTES_ARGS(instance_path(queue->at.instance)));
}

static struct message *keep_client(struct queue *queue, struct message *ask, uint64_t consumer) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    holding_drop(core, instance, HOLDING_CLIENT, consumer);
    struct message *kept = holding_add(core, instance, HOLDING_CLIENT, consumer, message_extra(ask));
    kept->ref = ask->from_incarnation;
    kept->number = instance_serial(instance);
    broker_answer(core, instance, ask, NO_BYTES);
    return kept;
}

void consumer_subscribe(struct queue *queue, struct message *ask) {
    struct broker_request request = broker_request_of(ask);
    bool of_instance = ask->item.kind == MESSAGE_SUBSCRIBE;
    uint64_t key = of_instance ? broker_subscription_id(ask) : holding_id(HOLDING_CLIENT, request.consumer);
    struct sieve *sieve;
    struct error error;
    if ((!consumer_find(queue, key) && check_seat(queue, queue->at.properties.max_backup, &error)) ||
        sieve_hold(queue, request.selector, &sieve, &error)) {
        broker_refuse(queue->at.core, queue->at.instance, ask, &error);
        return;
    }
    if (of_instance) destination_keep_subscription(&queue->at, ask);
    enrol(queue, of_instance ? ask : keep_client(queue, ask, request.consumer), sieve, request.count);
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

void consumer_drop_single(struct queue *queue, struct consumer *consumer) {
    queue->at.used_ms = queue->at.core->now_ms;
    sieve_release(queue, consumer->sieve);
    free_consumer(queue, consumer);
}

void consumer_unsubscribe(struct queue *queue, uint64_t key) {
    struct consumer *consumer = consumer_find(queue, key);
    if (!consumer) return;
    for (struct link *link; (link = ring_shift(&consumer->takes));)
        take_answer(queue, CONTAINER_OF(link, struct take, link));
    while (consumer->loans) {
        struct loan *loan = CONTAINER_OF(consumer->loans, struct loan, held);
        if (loan->state == LOAN_LENT) {
            loan_move(queue, loan, LOAN_BACK, NULL, 0);
        } else {
            loan_orphan(queue, loan);
        }
    }
    struct item *item = item_find(queue->at.instance, LIST_KEPT, key);
    sieve_release(queue, consumer->sieve);
    free_consumer(queue, consumer);
    if (item) item_drop(queue->at.core, queue->at.instance, item);
    destination_use(&queue->at);
    consumer_balance(queue);
}

int consumer_add_single(struct queue *queue, const struct broker_request *request, struct consumer **added,
                        struct error *error) {
    struct sieve *sieve;
    if (check_seat(queue, 0, error) || sieve_hold(queue, request->selector, &sieve, error))
        return (int)error->code;
    *added = memory_alloc(sizeof **added);
    **added = (struct consumer){.run = request->node, .sieve = sieve, .active = true};
    ring_append(&queue->singles, &(*added)->link);
    queue->single_count++;
    return 0;
}

/* The caller frees the list. */
static GList *consumer_list(const struct queue *queue) {
    struct link *const rings[] = {queue->singles, queue->active, queue->backups};
    GList *all = NULL;
    for (size_t i = 0; i < COUNT_OF(rings); i++)
        for (struct link *link = rings[i]; link; link = ring_after(rings[i], link))
            all = g_list_prepend(all, CONTAINER_OF(link, struct consumer, link));
    return all;
}

void consumer_bereave(struct queue *queue) {
    const struct core *core = queue->at.core;
    for (GList *all = consumer_list(queue); all; all = g_list_delete_link(all, all)) {
        const struct consumer *consumer = all->data;
        if (!consumer->key) {
            struct take *take = CONTAINER_OF(consumer->takes, struct take, link);
            if (broker_asker_is_gone(core, take->ask)) take_answer(queue, take);
        } else if (!consumer->subscription && !core_run_is_live(core, consumer->run)) {
            consumer_unsubscribe(queue, consumer->key);
        }
    }
}

void consumer_close_all(struct queue *queue, bool ending) {
    for (GList *all = consumer_list(queue); all; all = g_list_delete_link(all, all)) {
        struct consumer *consumer = all->data;
        for (struct link *link; (link = ring_shift(&consumer->takes));)
            take_abandon(queue, CONTAINER_OF(link, struct take, link), ending);
        while (consumer->loans) loan_orphan(queue, CONTAINER_OF(consumer->loans, struct loan, held));
        free_consumer(queue, consumer);
    }
}
