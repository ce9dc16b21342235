/* Time zones, and the local dates and times in them, for calendar.c and cron.c.
 * Ownership: zones are cached for the life of the process. Threads: any. */
#ifndef STEMMA_BASE_ZONE_H
#define STEMMA_BASE_ZONE_H

#include <glib.h>

#include "base/error.h"

enum { ZONE_MINUTE_MS = 60000, ZONE_DAY_MS = 86400000, ZONE_LAST_YEAR = 9999 };

struct local_time {
    GDate date;
    int day_ms; /* Since midnight, by the clock. */
};

/* "Europe/Paris" or "+02:00". The empty name is UTC. */
int zone_find(struct bytes name, GTimeZone **zone, struct error *error);
int zone_offset_seconds(GTimeZone *zone, int64_t time_ms);
/* Refuses what is outside the years 1 to 9999, in UTC or in the zone. */
int zone_to_local(GTimeZone *zone, int64_t time_ms, struct local_time *local, struct error *error);
/* A time that the clocks skip becomes the moment of the change; of one that they repeat, the first. */
int64_t zone_from_local(GTimeZone *zone, const struct local_time *local);

int zone_check_range(int64_t time_ms, struct error *error);
int zone_out_of_range(struct error *error);

#endif
