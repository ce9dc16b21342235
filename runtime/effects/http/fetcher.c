#include "effects/http/fetcher.h"

#include "base/thread.h"
#include "effects/http/lines.h"
#include "effects/http/pump.h"
#include "effects/http/transfer.h"

struct fetcher {
    const struct effects *effects;
    pthread_mutex_t lock;
    struct link *arrived, *unattended; /* Errands. These and the flags are under the lock. */
    bool started, stopping;
    pthread_t thread;
    struct pump pump;
    struct lines lines;
    struct link *active, *spare; /* Transfers. */
};

static void free_errands(struct link **errands) {
    for (struct link *link; (link = ring_shift(errands));) free(link);
}

/* Makes the exchange's present request if it `goes_on`, or else answers it. */
static void advance(struct fetcher *fetcher, struct transfer *transfer, bool goes_on) {
    if (goes_on && transfer_prepare(transfer)) {
        if (curl_multi_add_handle(fetcher->pump.multi, transfer->handle)) memory_exhausted();
        return;
    }
    exchange_finish(&transfer->exchange, false);
    lines_leave(&fetcher->lines, transfer->host);
    ring_remove(&fetcher->active, &transfer->link);
    ring_append(&fetcher->spare, &transfer->link);
}

/* With a `host` if the errand has its place there already. */
static void admit(struct fetcher *fetcher, struct errand *errand, struct host *host) {
    if (!fetcher->spare) ring_append(&fetcher->spare, &transfer_new(fetcher->effects)->link);
    struct transfer *transfer = CONTAINER_OF(ring_last(fetcher->spare), struct transfer, link);
    struct exchange *exchange = &transfer->exchange;
    exchange_begin(exchange, errand);
    transfer->host = host ? host : lines_enter(&fetcher->lines, errand, exchange->host, exchange->port);
    if (!transfer->host) {
        exchange->errand = NULL;
        exchange_clear(exchange);
        return;
    }
    transfer->left_ms = errand->envelope.time_ms;
    ring_remove(&fetcher->spare, &transfer->link);
    ring_append(&fetcher->active, &transfer->link);
    advance(fetcher, transfer, true);
}

/* False if it is to stop. */
static bool take_arrivals(struct fetcher *fetcher) {
    pthread_mutex_lock(&fetcher->lock);
    bool stopping = fetcher->stopping;
    struct link *arrived = stopping ? NULL : g_steal_pointer(&fetcher->arrived);
    pthread_mutex_unlock(&fetcher->lock);
    if (stopping) return false;
    for (struct errand *errand; (errand = (struct errand *)ring_shift(&arrived));) {
        if (errand->envelope.number == FETCH_SEND) {
            admit(fetcher, errand, NULL);
        } else {
            lines_obey(&fetcher->lines, &errand->envelope);
            free(errand);
        }
    }
    struct host *host;
    for (struct errand *errand; (errand = lines_next(&fetcher->lines, &host));) admit(fetcher, errand, host);
    return true;
}

static void collect(struct fetcher *fetcher) {
    int left;
    engine_begin_batch();
    for (const CURLMsg *message; (message = curl_multi_info_read(fetcher->pump.multi, &left));) {
        char *pointer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &pointer);
        struct transfer *transfer = (struct transfer *)(void *)pointer;
        transfer_end(transfer, message->data.result);
        curl_multi_remove_handle(fetcher->pump.multi, transfer->handle);
        advance(fetcher, transfer, exchange_redirect(&transfer->exchange));
    }
    engine_end_batch(fetcher->effects->engine);
}

static void *fetcher_main(void *context) {
    struct fetcher *fetcher = context;
    while (take_arrivals(fetcher)) {
        pump_run(&fetcher->pump);
        collect(fetcher);
    }
    return NULL;
}

static void start(struct fetcher *fetcher) {
    pump_open(&fetcher->pump);
    lines_open(&fetcher->lines, fetcher->effects);
    fetcher->started = true;
    fetcher->thread = thread_start(fetcher_main, fetcher, "stemma-http", THREAD_WITH_SOCKETS);
}

bool fetcher_take(struct fetcher *fetcher, struct errand *errand) {
    bool is_order = errand->envelope.number != FETCH_SEND;
    bool is_for_a_try = is_order && errand->envelope.number != FETCH_HOLD;
    bool is_real = is_order || !fetcher->effects->stand_in->answer;
    pthread_mutex_lock(&fetcher->lock);
    if (is_for_a_try && !fetcher->started) {
        free(errand);
    } else if (is_real) {
        if (!fetcher->started) start(fetcher);
        ring_append(&fetcher->arrived, &errand->link);
    } else {
        ring_append(&fetcher->unattended, &errand->link);
    }
    pthread_mutex_unlock(&fetcher->lock);
    return is_real;
}

void fetcher_set_off(struct fetcher *fetcher) {
    pthread_mutex_lock(&fetcher->lock);
    bool has_work = fetcher->arrived;
    pthread_mutex_unlock(&fetcher->lock);
    if (has_work) pump_wake(&fetcher->pump);
}

void fetcher_attend(struct fetcher *fetcher) {
    pthread_mutex_lock(&fetcher->lock);
    struct errand *errand = (struct errand *)ring_shift(&fetcher->unattended);
    pthread_mutex_unlock(&fetcher->lock);
    struct exchange exchange;
    exchange_open(&exchange, fetcher->effects);
    exchange_begin(&exchange, errand);
    exchange_pretend(&exchange);
    exchange_finish(&exchange, true);
    exchange_close(&exchange);
}

struct fetcher *fetcher_open(const struct effects *effects) {
    struct fetcher *fetcher = memory_alloc(sizeof *fetcher);
    *fetcher = (struct fetcher){.effects = effects, .lock = PTHREAD_MUTEX_INITIALIZER};
    return fetcher;
}

static void stop(struct fetcher *fetcher) {
    pthread_mutex_lock(&fetcher->lock);
    fetcher->stopping = true;
    pump_wake(&fetcher->pump);
    pthread_mutex_unlock(&fetcher->lock);
    pthread_join(fetcher->thread, NULL);
    for (struct link *link; (link = ring_shift(&fetcher->active)); ring_append(&fetcher->spare, link))
        curl_multi_remove_handle(fetcher->pump.multi, CONTAINER_OF(link, struct transfer, link)->handle);
    while (fetcher->spare) transfer_free(CONTAINER_OF(ring_shift(&fetcher->spare), struct transfer, link));
    pump_close(&fetcher->pump);
    lines_close(&fetcher->lines);
}

void fetcher_close(struct fetcher *fetcher) {
    if (fetcher->started) stop(fetcher);
    free_errands(&fetcher->arrived);
    free_errands(&fetcher->unattended);
    free(fetcher);
}
