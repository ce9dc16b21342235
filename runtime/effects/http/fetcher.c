#include "effects/http/fetcher.h"

#include "base/thread.h"
#include "effects/http/transfer.h"

enum { DEFAULT_PER_HOST = 64, MOST_CONNECTIONS = 512, LONGEST_REST_MS = 60000 };

struct host {
    char *name;
    unsigned active;
    struct link *waiting; /* Errands, whose timeouts have not begun. */
};

struct fetcher {
    const struct effects *effects;
    pthread_mutex_t lock;
    struct link *arrived, *unattended; /* Errands. These and the next two are under the lock. */
    CURLM *multi;                      /* NULL until the thread is started. */
    bool stopping;
    pthread_t thread;
    GHashTable *hosts;
    struct link *active, *spare; /* Transfers. */
};

static void free_errands(struct link **errands) {
    for (struct link *link; (link = ring_shift(errands));) free(link);
}

static void free_host(void *pointer) {
    struct host *host = pointer;
    free_errands(&host->waiting);
    g_free(host->name);
    free(host);
}

static struct host *find_host(struct fetcher *fetcher, const struct exchange *exchange) {
    char *name = g_strjoin(":", exchange->host ? exchange->host : "", exchange->port, NULL);
    struct host *host = g_hash_table_lookup(fetcher->hosts, name);
    if (host) {
        g_free(name);
        return host;
    }
    host = memory_zeroed(sizeof *host);
    g_hash_table_insert(fetcher->hosts, host->name = name, host);
    return host;
}

static struct transfer *take_spare(struct fetcher *fetcher) {
    if (fetcher->spare) return CONTAINER_OF(ring_shift(&fetcher->spare), struct transfer, link);
    struct transfer *transfer = memory_zeroed(sizeof *transfer);
    transfer->handle = memory_checked(curl_easy_init());
    return transfer;
}

/* Makes the exchange's present request if it `goes_on`, or else answers it. */
static void advance(struct fetcher *fetcher, struct transfer *transfer, bool goes_on) {
    if (goes_on && transfer_prepare(transfer)) {
        if (curl_multi_add_handle(fetcher->multi, transfer->handle)) memory_exhausted();
        return;
    }
    exchange_finish(&transfer->exchange, false);
    transfer->host->active--;
    ring_remove(&fetcher->active, &transfer->link);
    ring_append(&fetcher->spare, &transfer->link);
}

static bool has_room(const struct fetcher *fetcher, const struct host *host) {
    unsigned per_host = fetcher->effects->config->per_host;
    return host->active < (per_host ? per_host : DEFAULT_PER_HOST);
}

static struct host *admit(struct fetcher *fetcher, struct errand *errand) {
    struct transfer *transfer = take_spare(fetcher);
    exchange_open(&transfer->exchange, fetcher->effects, errand);
    struct host *host = transfer->host = find_host(fetcher, &transfer->exchange);
    if (!has_room(fetcher, host)) { /* An errand takes much less memory than an exchange. */
        transfer->exchange.errand = NULL;
        exchange_free(&transfer->exchange);
        ring_append(&host->waiting, &errand->link);
        ring_append(&fetcher->spare, &transfer->link);
        return host;
    }
    host->active++;
    transfer->left_ms = errand->envelope.time_ms;
    ring_append(&fetcher->active, &transfer->link);
    advance(fetcher, transfer, true);
    return host;
}

static void refill(struct fetcher *fetcher, struct host *host) {
    while (host->waiting && has_room(fetcher, host))
        admit(fetcher, (struct errand *)ring_shift(&host->waiting));
    if (host->active == 0) g_hash_table_remove(fetcher->hosts, host->name);
}

static void collect(struct fetcher *fetcher) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(fetcher->multi, &left));) {
        char *pointer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &pointer);
        struct transfer *transfer = (struct transfer *)(void *)pointer;
        struct host *host = transfer->host;
        transfer_end(transfer, message->data.result);
        curl_multi_remove_handle(fetcher->multi, transfer->handle);
        advance(fetcher, transfer, exchange_redirect(&transfer->exchange));
        refill(fetcher, host);
    }
}

static void *fetcher_main(void *context) {
    struct fetcher *fetcher = context;
    for (;;) {
        pthread_mutex_lock(&fetcher->lock);
        bool stopping = fetcher->stopping;
        struct link *arrived = stopping ? NULL : g_steal_pointer(&fetcher->arrived);
        pthread_mutex_unlock(&fetcher->lock);
        if (stopping) return NULL;
        for (struct link *link; (link = ring_shift(&arrived));)
            refill(fetcher, admit(fetcher, (struct errand *)link));
        int running;
        curl_multi_perform(fetcher->multi, &running);
        collect(fetcher);
        curl_multi_poll(fetcher->multi, NULL, 0, LONGEST_REST_MS, NULL);
    }
}

static void start(struct fetcher *fetcher) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    fetcher->multi = memory_checked(curl_multi_init());
    curl_multi_setopt(fetcher->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)MOST_CONNECTIONS);
    curl_multi_setopt(fetcher->multi, CURLMOPT_MAXCONNECTS, (long)MOST_CONNECTIONS);
    fetcher->hosts = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_host);
    fetcher->thread = thread_start(fetcher_main, fetcher, "stemma-http", THREAD_WITH_SOCKETS);
}

bool fetcher_take(struct fetcher *fetcher, struct errand *errand) {
    bool is_real = !fetcher->effects->stand_in->answer;
    pthread_mutex_lock(&fetcher->lock);
    if (is_real && !fetcher->multi) start(fetcher);
    if (is_real && !fetcher->arrived) curl_multi_wakeup(fetcher->multi);
    ring_append(is_real ? &fetcher->arrived : &fetcher->unattended, &errand->link);
    pthread_mutex_unlock(&fetcher->lock);
    return is_real;
}

void fetcher_attend(struct fetcher *fetcher) {
    pthread_mutex_lock(&fetcher->lock);
    struct errand *errand = (struct errand *)ring_shift(&fetcher->unattended);
    pthread_mutex_unlock(&fetcher->lock);
    struct exchange exchange;
    exchange_open(&exchange, fetcher->effects, errand);
    exchange_pretend(&exchange);
    exchange_finish(&exchange, true);
}

struct fetcher *fetcher_open(const struct effects *effects) {
    struct fetcher *fetcher = memory_alloc(sizeof *fetcher);
    *fetcher = (struct fetcher){.effects = effects, .lock = PTHREAD_MUTEX_INITIALIZER};
    return fetcher;
}

static void stop(struct fetcher *fetcher) {
    pthread_mutex_lock(&fetcher->lock);
    fetcher->stopping = true;
    curl_multi_wakeup(fetcher->multi);
    pthread_mutex_unlock(&fetcher->lock);
    pthread_join(fetcher->thread, NULL);
    for (struct link *link; (link = ring_shift(&fetcher->active)); ring_append(&fetcher->spare, link)) {
        struct transfer *transfer = CONTAINER_OF(link, struct transfer, link);
        curl_multi_remove_handle(fetcher->multi, transfer->handle);
        curl_slist_free_all(transfer->lines);
        exchange_free(&transfer->exchange);
    }
    while (fetcher->spare) {
        struct transfer *transfer = take_spare(fetcher);
        curl_easy_cleanup(transfer->handle);
        free(transfer);
    }
    curl_multi_cleanup(fetcher->multi);
    g_hash_table_unref(fetcher->hosts);
}

void fetcher_close(struct fetcher *fetcher) {
    if (fetcher->multi) stop(fetcher);
    free_errands(&fetcher->arrived);
    free_errands(&fetcher->unattended);
    free(fetcher);
}
