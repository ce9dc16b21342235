#include "api/metrics.h"

#include <glib.h>

#include "api/answer.h"
#include "api/composite.h"

enum { POINT_MS = 2000, POINTS = 150 };

const uint64_t metrics_bounds_ns[] = {100000,     250000,     500000,     1000000,     2500000,    5000000,
                                      10000000,   25000000,   50000000,   100000000,   250000000,  500000000,
                                      1000000000, 2500000000, 5000000000, 10000000000, 30000000000};

/* Those of engine_statistics that a point gives as rates. */
static const char *const rated[] = {"steps", "faults", "stalls"};

/* Totals at one time. Two of them make a point. */
struct reading {
    uint64_t monotonic_ms;
    int64_t time_ms, totals[COUNT_OF(rated)];
    struct latencies messages;
};

struct meter {
    _Atomic uint64_t buckets[METRICS_BOUNDS + 1], errors, sum_ns;
};

struct metrics {
    double started;
    pthread_mutex_t lock; /* Over the readings. */
    struct reading readings[POINTS + 1];
    size_t taken;
    struct meter meters[]; /* One for each operation. */
};

struct metrics *metrics_open(void) {
    struct metrics *metrics = memory_zeroed(sizeof *metrics + operation_count * sizeof(struct meter));
    metrics->started = (double)g_get_real_time() / G_USEC_PER_SEC;
    pthread_mutex_init(&metrics->lock, NULL);
    return metrics;
}

void metrics_close(struct metrics *metrics) {
    pthread_mutex_destroy(&metrics->lock);
    free(metrics);
}

double metrics_started(const struct metrics *metrics) { return metrics->started; }

void metrics_record(struct metrics *metrics, const struct operation *operation, bool ok, uint64_t took_ns) {
    struct meter *meter = &metrics->meters[operation - operations];
    size_t bucket = 0;
    while (bucket < METRICS_BOUNDS && took_ns > metrics_bounds_ns[bucket]) bucket++;
    atomic_fetch_add_explicit(&meter->buckets[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&meter->sum_ns, took_ns, memory_order_relaxed);
    if (!ok) atomic_fetch_add_explicit(&meter->errors, 1, memory_order_relaxed);
}

static void add_meter(struct latencies *total, struct meter *meter) {
    for (size_t i = 0; i <= METRICS_BOUNDS; i++) {
        uint64_t count = meter->buckets[i];
        total->buckets[i] += count;
        total->count += count;
    }
    total->errors += meter->errors;
    total->sum_ns += meter->sum_ns;
}

struct latencies metrics_latencies(struct metrics *metrics, const struct operation *operation) {
    struct latencies latencies = {0};
    add_meter(&latencies, &metrics->meters[operation - operations]);
    return latencies;
}

/* The rest is people looking on, whose requests would drown out a quiet node's. */
static bool is_message(const struct operation *operation) {
    if (operation->run) return false;
    return operation->ask == ASK_BROKER ? operation->verb <= BROKER_CALL : operation->ask <= ASK_QUERY;
}

static struct reading read_totals(struct node *node, uint64_t monotonic_ms) {
    struct reading reading = {.monotonic_ms = monotonic_ms, .time_ms = engine_now_ms(node->engine)};
    struct buffer packed = {0};
    engine_statistics(node->engine, &packed);
    struct tree totals = answer_parse(buffer_bytes(&packed));
    for (size_t i = 0; i < COUNT_OF(rated); i++)
        reading.totals[i] = tree_integer(tree_get(&totals.root, rated[i]), 0);
    tree_free(&totals);
    buffer_free(&packed);
    for (size_t i = 0; i < operation_count; i++)
        if (is_message(&operations[i])) add_meter(&reading.messages, &node->metrics->meters[i]);
    return reading;
}

static struct reading *reading_at(struct metrics *metrics, size_t index) {
    return &metrics->readings[index % COUNT_OF(metrics->readings)];
}

void metrics_tick(struct node *node, uint64_t monotonic_ms) {
    struct metrics *metrics = node->metrics;
    pthread_mutex_lock(&metrics->lock);
    if (!metrics->taken || monotonic_ms >= reading_at(metrics, metrics->taken - 1)->monotonic_ms + POINT_MS)
        *reading_at(metrics, metrics->taken++) = read_totals(node, monotonic_ms);
    pthread_mutex_unlock(&metrics->lock);
}

/* Of the latencies between two readings, taking those in a bucket to be evenly spread. */
static double quantile_seconds(const struct latencies *from, const struct latencies *to, double share) {
    double rank = share * (double)(to->count - from->count), low_ns = 0;
    for (size_t i = 0; i < METRICS_BOUNDS; i++) {
        double count = (double)(to->buckets[i] - from->buckets[i]), high_ns = (double)metrics_bounds_ns[i];
        if (rank <= count) return (low_ns + (high_ns - low_ns) * rank / count) / 1e9;
        rank -= count;
        low_ns = high_ns;
    }
    return low_ns / 1e9;
}

static void put_number(struct buffer *out, const char *key, double number) {
    pack_text(out, key);
    pack_double(out, number);
}

static void pack_point(struct buffer *out, const struct reading *from, const struct reading *to) {
    double seconds = (double)(to->monotonic_ms - from->monotonic_ms) / 1000;
    uint64_t requests = to->messages.count - from->messages.count;
    pack_map(out, 3 + COUNT_OF(rated) + (requests ? 2 : 0));
    put_number(out, "time", (double)to->time_ms / 1000);
    for (size_t i = 0; i < COUNT_OF(rated); i++)
        put_number(out, rated[i], (double)(to->totals[i] - from->totals[i]) / seconds);
    put_number(out, "requests", (double)requests / seconds);
    put_number(out, "errors", (double)(to->messages.errors - from->messages.errors) / seconds);
    if (!requests) return;
    put_number(out, "p50", quantile_seconds(&from->messages, &to->messages, 0.5));
    put_number(out, "p99", quantile_seconds(&from->messages, &to->messages, 0.99));
}

int metrics_statistics(struct node *node, const struct arguments *arguments, struct buffer *out,
                       struct error *error) {
    (void)arguments, (void)error;
    struct metrics *metrics = node->metrics;
    struct buffer packed = {0};
    engine_statistics(node->engine, &packed);
    struct tree totals = answer_parse(buffer_bytes(&packed));
    size_t mark = pack_open(out), count = answer_copy_fields(out, &totals.root, NULL);
    tree_free(&totals);
    buffer_free(&packed);

    put_number(out, "started", metrics->started);
    if (node->store->commons) answer_put_text(out, "node", bytes_of(engine_name(node->engine)));
    pack_text(out, "recent");
    pthread_mutex_lock(&metrics->lock);
    size_t points = metrics->taken ? MIN(metrics->taken - 1, POINTS) : 0;
    pack_array(out, points);
    for (size_t i = metrics->taken - points; i < metrics->taken; i++)
        pack_point(out, reading_at(metrics, i - 1), reading_at(metrics, i));
    pthread_mutex_unlock(&metrics->lock);
    pack_close_map(out, mark, count + 2 + (node->store->commons != NULL));
    return 0;
}
