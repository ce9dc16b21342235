#include "effects/bridge/ferry.h"

#include <glib.h>

#include "base/thread.h"
#include "effects/bridge/trip.h"

/* A virtual clock stands still this long for a reply, which may be a moment or a month away. */
enum { LINGER_MS = 1000, LONGEST_REST_MS = 60000 };

struct ferry {
    const struct effects *effects;
    pthread_mutex_t lock;
    struct link *arrived; /* Errands. These and the flag are under the lock. */
    bool stopping;
    CURLM *multi; /* NULL until the first errand. */
    pthread_t thread;
    struct link *trips;
};

static int64_t now_ms(void) { return g_get_monotonic_time() / 1000; }

static void end(struct ferry *ferry, struct trip *trip) {
    if (trip->stage == TRIP_OUT) curl_multi_remove_handle(ferry->multi, trip->handle);
    ring_remove(&ferry->trips, &trip->link);
    trip_free(trip);
}

/* An answer that is interim does not count as the errand's, which so keeps the node from settling. */
static void finish(struct ferry *ferry, struct trip *trip, CURLcode result) {
    uint32_t flags = trip->errand->envelope.flags;
    bool is_counted = flags & MESSAGE_ASKS;
    bool lingers = is_counted && flags & MESSAGE_WATCHES && ferry->effects->virtual_time &&
                   trip->stage == TRIP_OUT && result == CURLE_OK;
    trip_answer(trip, result, is_counted && !lingers ? 0 : MESSAGE_INTERIM);
    if (!lingers) {
        end(ferry, trip);
        return;
    }
    curl_multi_remove_handle(ferry->multi, trip->handle);
    trip->errand->envelope.ref = 0;
    trip->stage = TRIP_LINGERING;
    trip->due_ms = trip->error.code ? 0 : now_ms() + LINGER_MS;
}

static void admit(struct ferry *ferry, struct errand *errand) {
    const struct envelope *latest = &errand->envelope;
    for (struct link *link = ferry->trips; link; link = ring_after(ferry->trips, link)) {
        struct trip *trip = (struct trip *)link;
        struct envelope *earlier = &trip->errand->envelope;
        if (latest->flags & MESSAGE_WATCHES || !bytes_equal(earlier->name, latest->name)) continue;
        earlier->flags &= ~MESSAGE_WATCHES;
        if (trip->stage == TRIP_LINGERING) trip->due_ms = 0;
    }
    struct trip *trip = memory_zeroed(sizeof *trip);
    trip->effects = ferry->effects;
    trip->errand = errand;
    trip->due_ms = now_ms() + latest->time_ms;
    ring_append(&ferry->trips, &trip->link);
}

/* False if it is to stop. */
static bool take_arrivals(struct ferry *ferry) {
    pthread_mutex_lock(&ferry->lock);
    bool stopping = ferry->stopping;
    struct link *arrived = g_steal_pointer(&ferry->arrived);
    pthread_mutex_unlock(&ferry->lock);
    for (struct link *link; (link = ring_shift(&arrived));) admit(ferry, (struct errand *)link);
    return !stopping;
}

static void go_on(struct ferry *ferry, struct trip *trip) {
    if (trip->stage == TRIP_LINGERING) {
        errand_answer(ferry->effects, trip->errand, &(struct envelope){.kind = MESSAGE_EXCHANGED}, false);
        end(ferry, trip);
    } else if (trip_prepare(trip)) {
        if (curl_multi_add_handle(ferry->multi, trip->handle)) memory_exhausted();
        trip->stage = TRIP_OUT;
    } else {
        finish(ferry, trip, CURLE_OK);
    }
}

static void collect(struct ferry *ferry) {
    int left;
    curl_multi_perform(ferry->multi, &left);
    for (const CURLMsg *message; (message = curl_multi_info_read(ferry->multi, &left));) {
        char *trip;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &trip);
        finish(ferry, (struct trip *)(void *)trip, message->data.result);
    }
}

static int rest_ms(const struct ferry *ferry) {
    int64_t rest = LONGEST_REST_MS, now = now_ms();
    for (struct link *link = ferry->trips; link; link = ring_after(ferry->trips, link)) {
        const struct trip *trip = (struct trip *)link;
        if (trip->stage != TRIP_OUT) rest = CLAMP(trip->due_ms - now, 0, rest);
    }
    return (int)rest;
}

static void *ferry_main(void *context) {
    struct ferry *ferry = context;
    while (take_arrivals(ferry)) {
        for (struct link *link = ferry->trips, *next; link; link = next) {
            struct trip *trip = (struct trip *)link;
            next = ring_after(ferry->trips, link);
            if (trip->stage != TRIP_OUT && trip->due_ms <= now_ms()) go_on(ferry, trip);
        }
        collect(ferry);
        curl_multi_poll(ferry->multi, NULL, 0, rest_ms(ferry), NULL);
    }
    return NULL;
}

void ferry_take(struct ferry *ferry, struct errand *errand) {
    pthread_mutex_lock(&ferry->lock);
    if (!ferry->multi) {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        ferry->multi = memory_checked(curl_multi_init());
        ferry->thread = thread_start(ferry_main, ferry, "stemma-bridge", THREAD_WITH_SOCKETS);
    }
    if (!ferry->arrived) curl_multi_wakeup(ferry->multi);
    ring_append(&ferry->arrived, &errand->link);
    pthread_mutex_unlock(&ferry->lock);
}

struct ferry *ferry_open(const struct effects *effects) {
    struct ferry *ferry = memory_alloc(sizeof *ferry);
    *ferry = (struct ferry){.effects = effects, .lock = PTHREAD_MUTEX_INITIALIZER};
    return ferry;
}

void ferry_close(struct ferry *ferry) {
    if (ferry->multi) {
        pthread_mutex_lock(&ferry->lock);
        ferry->stopping = true;
        curl_multi_wakeup(ferry->multi);
        pthread_mutex_unlock(&ferry->lock);
        pthread_join(ferry->thread, NULL);
        while (ferry->trips) end(ferry, (struct trip *)ferry->trips);
        curl_multi_cleanup(ferry->multi);
    }
    free(ferry);
}
