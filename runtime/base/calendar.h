/* Durations, dates and cron. Times are Unix milliseconds; an empty zone is UTC, and the TZ variable
 * changes nothing. Errors are `bad_value`. Threads: any. */
#ifndef STEMMA_BASE_CALENDAR_H
#define STEMMA_BASE_CALENDAR_H

#include "base/error.h"

#define NEVER_MS INT64_MAX

/* "250ms", "1h30m", "1.5d", or a bare number of seconds. Both round up to a millisecond, and refuse
 * what is negative or beyond 10,000 years, so that a time plus a duration cannot overflow. */
int duration_parse(struct bytes text, int64_t *duration_ms, struct error *error);
int duration_from_seconds(double seconds, int64_t *duration_ms, struct error *error);

/* Within the years 1 to 9999. */
int calendar_from_seconds(double seconds, int64_t *time_ms, struct error *error);
int calendar_parse(struct bytes iso8601, int64_t *time_ms, struct error *error);
int calendar_format(int64_t time_ms, struct bytes zone, struct buffer *out, struct error *error);

struct calendar_span {
    int64_t years, months, days;
};
/* Keeps the local time of day, and clamps to the month's last day. */
int calendar_add(int64_t time_ms, struct calendar_span span, struct bytes zone, int64_t *sum_ms,
                 struct error *error);

/* The first time after `after_ms` that five cron fields name. A local time that a clock change skips
 * falls just after the change, and one that it repeats falls once. Refuses fields that never match. */
int cron_next(struct bytes fields, struct bytes zone, int64_t after_ms, int64_t *next_ms,
              struct error *error);

#endif
