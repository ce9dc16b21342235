/* What a node measures of its own service: how long operations take, and its last few minutes.
 * Threads: any. */
#ifndef STEMMA_API_METRICS_H
#define STEMMA_API_METRICS_H

#include "api/operation.h"

enum { METRICS_BOUNDS = 17 };
/* The longest that each bucket holds. One more bucket holds the rest. */
extern const uint64_t metrics_bounds_ns[METRICS_BOUNDS];

struct latencies {
    uint64_t buckets[METRICS_BOUNDS + 1];
    uint64_t count, errors, sum_ns;
};

struct metrics *metrics_open(void);
void metrics_close(struct metrics *metrics);

/* Takes no lock, and allocates nothing. */
void metrics_record(struct metrics *metrics, const struct operation *operation, bool ok, uint64_t took_ns);
struct latencies metrics_latencies(struct metrics *metrics, const struct operation *operation);
/* Unix seconds. */
double metrics_started(const struct metrics *metrics);

/* To be called about twice a second. Every few calls add a point to `recent` in `statistics`. */
void metrics_tick(struct node *node, uint64_t monotonic_ms);

/* Blocks, and appends all in Prometheus's text format. */
int metrics_write_text(struct node *node, struct buffer *out, struct error *error);

#endif
