#include "base/calendar.h"

#include <math.h>
#include <stdio.h>

#include "base/quote.h"
#include "base/zone.h"

enum { TEXT_BYTES = 64 };

int calendar_from_seconds(double seconds, int64_t *time_ms, struct error *error) {
    if (!(fabs(seconds) < 1e12)) return zone_out_of_range(error); /* Also NaN. */
    *time_ms = llround(seconds * 1000);
    return zone_check_range(*time_ms, error);
}

/* GLib wants a time of day, down to its seconds. */
static void complete(struct bytes text, char *out, size_t capacity) {
    size_t date = 0;
    while (date < text.size && !strchr("Tt ", text.data[date])) date++;
    size_t split = text.size;
    const char *missing = date == text.size ? "T00:00:00" : "";
    size_t minutes_end = date + strlen("T09:00");
    if (minutes_end <= text.size && text.data[date + 3] == ':' &&
        (minutes_end == text.size || text.data[minutes_end] != ':')) {
        split = minutes_end;
        missing = ":00";
    }
    snprintf(out, capacity, "%.*s%s%.*s", (int)split, text.data, missing, (int)(text.size - split),
             text.data + split);
}

int calendar_parse(struct bytes iso8601, int64_t *time_ms, struct error *error) {
    GTimeZone *utc;
    int rc = zone_find(NO_BYTES, &utc, error);
    if (rc) return rc;
    GDateTime *parsed = NULL;
    if (iso8601.size <= TEXT_BYTES && !memchr(iso8601.data, '\0', iso8601.size)) {
        char text[2 * TEXT_BYTES];
        complete(iso8601, text, sizeof text);
        parsed = g_date_time_new_from_iso8601(text, utc);
    }
    if (!parsed)
        return error_set(error, STEMMA_BAD_VALUE,
                         "%s is not a time: give ISO 8601 text such as \"2031-02-28T09:00:00Z\"",
                         quote_text(iso8601).text);
    *time_ms = g_date_time_to_unix(parsed) * 1000 + (g_date_time_get_microsecond(parsed) + 500) / 1000;
    g_date_time_unref(parsed);
    return zone_check_range(*time_ms, error);
}

int calendar_format(int64_t time_ms, struct bytes zone_name, struct buffer *out, struct error *error) {
    GTimeZone *zone, *utc;
    int rc = zone_find(zone_name, &zone, error);
    if (!rc) rc = zone_find(NO_BYTES, &utc, error);
    if (!rc) rc = zone_check_range(time_ms, error);
    if (rc) return rc;
    /* ISO 8601 has no seconds in an offset, as old local times do; the text must still name this moment. */
    int offset_minutes = zone_offset_seconds(zone, time_ms) / 60;
    struct local_time local;
    rc = zone_to_local(utc, time_ms + (int64_t)offset_minutes * ZONE_MINUTE_MS, &local, error);
    if (rc) return rc;

    int seconds = local.day_ms / 1000;
    buffer_printf(out, "%04d-%02d-%02dT%02d:%02d:%02d", g_date_get_year(&local.date),
                  (int)g_date_get_month(&local.date), g_date_get_day(&local.date), seconds / 3600,
                  seconds / 60 % 60, seconds % 60);
    if (local.day_ms % 1000) buffer_printf(out, ".%03d", local.day_ms % 1000);
    if (zone == utc)
        buffer_printf(out, "Z");
    else
        buffer_printf(out, "%c%02d:%02d", offset_minutes < 0 ? '-' : '+', abs(offset_minutes) / 60,
                      abs(offset_minutes) % 60);
    return 0;
}

/* False if the date leaves the calendar. */
static bool date_add(GDate *date, struct calendar_span span) {
    const int64_t most = 366LL * ZONE_LAST_YEAR; /* Keeps the sums below from overflowing. */
    if (MAX(span.years, MAX(span.months, span.days)) > most) return false;
    if (MIN(span.years, MIN(span.months, span.days)) < -most) return false;

    int64_t months = (g_date_get_year(date) + span.years) * 12 + g_date_get_month(date) - 1 + span.months;
    if (months < 12 || months / 12 > ZONE_LAST_YEAR) return false;
    GDateYear year = (GDateYear)(months / 12);
    GDateMonth month = (GDateMonth)(months % 12 + 1);
    g_date_set_dmy(date, MIN(g_date_get_day(date), g_date_get_days_in_month(month, year)), month, year);

    int64_t day = g_date_get_julian(date) + span.days;
    if (day < 1) return false;
    g_date_set_julian(date, (guint32)day);
    return true;
}

int calendar_add(int64_t time_ms, struct calendar_span span, struct bytes zone_name, int64_t *sum_ms,
                 struct error *error) {
    GTimeZone *zone;
    struct local_time local;
    int rc = zone_find(zone_name, &zone, error);
    if (!rc) rc = zone_to_local(zone, time_ms, &local, error);
    if (rc) return rc;
    GDate before = local.date;
    if (!date_add(&local.date, span)) return zone_out_of_range(error);
    /* Adding nothing must not move a time in the second pass of a repeated hour to the first. */
    *sum_ms = g_date_compare(&before, &local.date) == 0 ? time_ms : zone_from_local(zone, &local);
    return zone_check_range(*sum_ms, error);
}
