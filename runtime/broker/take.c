/* A take, from its ask to its answer. One that is stored begins again when its queue is loaded. */
#include "broker/queue.h"

enum { DEFAULT_LEASE_MS = 30000 };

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

void take_answer(struct queue *queue, struct take *take) {
    struct core *core = queue->at.core;
    struct consumer *consumer = take->consumer;
    bool is_shared = queue->published && !take->ask->from;
    post_reply(core, queue->at.instance, take->ask, MESSAGE_OK | (is_shared ? MESSAGE_PUBLISHED : 0),
               buffer_bytes(&take->answer));
    if (take->stored) holding_drop(core, queue->at.instance, HOLDING_ANSWER, broker_ask_id(take->ask));
    message_free(&core->places, queue_release_ask(queue, free_take(queue, take)));
    if (!consumer->key) consumer_drop_single(queue, consumer);
}

void take_abandon(struct queue *queue, struct take *take, bool ending) {
    queue_abandon_ask(queue, free_take(queue, take), ending);
}

/* Or a transaction would finish, at its commit, letters that its client has never seen. */
void take_seal_all(struct queue *queue) {
    for (struct link *link = queue->fed; link; link = ring_after(queue->fed, link)) {
        struct take *take = CONTAINER_OF(link, struct take, fed);
        if (!take->answer.size || !queue_stores_ask(queue, take->ask)) continue;
        holding_put(queue->at.core, queue->at.instance, HOLDING_ANSWER, broker_ask_id(take->ask),
                    buffer_bytes(&take->answer));
        take->stored = true;
    }
}

/* True if it has answered. */
static bool answer_at_once(struct queue *queue, struct message *ask, const struct broker_request *request) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    struct message *given = queue->turns ? NULL : holding_find(instance, HOLDING_ANSWER, broker_ask_id(ask));
    /* A transaction names its witnesses, without which it is about to abort. */
    bool is_doomed = request->tx.size && !core_run_is_live(core, request->receipt.life) &&
                     !core_run_is_live(core, request->receipt.id);
    if (!given && !is_doomed && !broker_asker_is_gone(core, ask)) return false;
    broker_answer(core, instance, ask, given ? message_payload(given) : NO_BYTES);
    if (given) item_drop(core, instance, &given->item);
    return true;
}

static int find_taker(struct queue *queue, const struct broker_request *request, struct consumer **taker,
                      struct error *error) {
    if (!request->consumer) return consumer_add_single(queue, request, taker, error);
    *taker = consumer_find(queue, holding_id(HOLDING_CLIENT, request->consumer));
    return *taker ? 0 : error_set(error, STEMMA_ENDED, "the subscription has ended");
}

void take_begin(struct queue *queue, struct message *ask) {
    struct core *core = queue->at.core;
    struct broker_request request = broker_request_of(ask);
    struct consumer *consumer = NULL;
    struct error error;
    if (answer_at_once(queue, ask, &request)) return;
    if (find_taker(queue, &request, &consumer, &error) || !consumer) {
        broker_refuse(core, queue->at.instance, ask, &error);
        return;
    }
    struct take *take = memory_alloc(sizeof *take);
    *take = (struct take){.ask = ask, .consumer = consumer, .left = MAX(request.count, 1)};
    if (!request.consumer && !request.tx.size)
        take->lease_ms = request.lease_ms ? request.lease_ms : DEFAULT_LEASE_MS;
    if (request.wait_ms != NEVER_MS) {
        if (!ask->time_ms) ask->time_ms = core->now_ms + request.wait_ms;
        heap_put(&queue->waits, &take->slot, ask->time_ms, ask->ref);
    }
    ring_append(&consumer->takes, &take->link);
    queue_keep_ask(queue, ask);
    consumer_rouse(queue, consumer);
}

bool take_withdraw(struct queue *queue, const struct message *withdrawal) {
    struct link *const rings[] = {queue->singles, queue->active, queue->backups};
    for (size_t i = 0; i < COUNT_OF(rings); i++) {
        for (struct link *each = rings[i]; each; each = ring_after(rings[i], each)) {
            struct link *takes = CONTAINER_OF(each, struct consumer, link)->takes;
            for (struct link *link = takes; link; link = ring_after(takes, link)) {
                struct take *take = CONTAINER_OF(link, struct take, link);
                if (take->ask->ref != withdrawal->ref ||
                    take->ask->from_incarnation != withdrawal->from_incarnation)
                    continue;
                take_answer(queue, take);
                return true;
            }
        }
    }
    return false;
}
