#include "base/zone.h"

#include <pthread.h>

#include "base/quote.h"

/* The first moments of the years 1 and 10000. GDate counts days from 1, at the former. */
#define FIRST_MS (-62135596800000LL)
#define END_MS 253402300800000LL

enum { NAME_BYTES = 64 };

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *cache;

/* GLib would also take a file's path, "localtime", which differs between machines, and POSIX rules
 * such as "UTC+2", which is two hours behind UTC. */
static bool is_plain_name(struct bytes name) {
    if (name.size >= NAME_BYTES || memchr(name.data, '\0', name.size)) return false;
    if (name.data[0] == '+' || name.data[0] == '-') return name.size == 6 && name.data[3] == ':';
    bool in_area = false;
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        if ((i == 0 || name.data[i - 1] == '/') && !g_ascii_isupper(c)) return false;
        in_area |= c == '/';
        if (!g_ascii_isalpha(c) && !(in_area && (g_ascii_isdigit(c) || strchr("/_+-", c)))) return false;
    }
    return true;
}

static GTimeZone *load(struct bytes name) {
    char key[NAME_BYTES] = {0};
    memcpy(key, name.data, name.size);
    pthread_mutex_lock(&cache_lock);
    if (!cache) cache = g_hash_table_new(g_str_hash, g_str_equal);
    GTimeZone *zone = g_hash_table_lookup(cache, key);
    if (!zone) {
        zone = g_time_zone_new_identifier(key);
        if (zone) g_hash_table_insert(cache, g_strdup(key), zone);
    }
    pthread_mutex_unlock(&cache_lock);
    return zone;
}

int zone_find(struct bytes name, GTimeZone **zone, struct error *error) {
    if (name.size == 0) name = BYTES("UTC");
    *zone = is_plain_name(name) ? load(name) : NULL;
    if (*zone) return 0;
    return error_set(error, STEMMA_BAD_VALUE,
                     "%s is not a time zone: give a name such as \"Europe/Paris\", or an offset such "
                     "as \"+02:00\"",
                     quote_text(name).text);
}

int zone_out_of_range(struct error *error) {
    return error_set(error, STEMMA_BAD_VALUE, "a time must be within the years 1 to 9999");
}

int zone_check_range(int64_t time_ms, struct error *error) {
    return time_ms >= FIRST_MS && time_ms < END_MS ? 0 : zone_out_of_range(error);
}

/* Rounds down, also before 1970. */
static int64_t whole_seconds(int64_t time_ms) { return time_ms / 1000 - (time_ms % 1000 < 0); }

int zone_offset_seconds(GTimeZone *zone, int64_t time_ms) {
    int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, whole_seconds(time_ms));
    return g_time_zone_get_offset(zone, interval);
}

int zone_to_local(GTimeZone *zone, int64_t time_ms, struct local_time *local, struct error *error) {
    int rc = zone_check_range(time_ms, error);
    if (rc) return rc;
    int64_t clock_ms = time_ms + zone_offset_seconds(zone, time_ms) * 1000LL;
    rc = zone_check_range(clock_ms, error);
    if (rc) return rc;
    g_date_clear(&local->date, 1);
    g_date_set_julian(&local->date, (guint32)((clock_ms - FIRST_MS) / ZONE_DAY_MS) + 1);
    local->day_ms = (int)((clock_ms - FIRST_MS) % ZONE_DAY_MS);
    return 0;
}

static int64_t resolve(GTimeZone *zone, GTimeType preferred, int64_t clock_ms) {
    gint64 seconds = whole_seconds(clock_ms), moved = seconds;
    int offset = g_time_zone_get_offset(zone, g_time_zone_adjust_time(zone, preferred, &moved));
    return (moved == seconds ? clock_ms : moved * 1000) - offset * 1000LL;
}

int64_t zone_from_local(GTimeZone *zone, const struct local_time *local) {
    int64_t clock_ms = FIRST_MS + (g_date_get_julian(&local->date) - 1LL) * ZONE_DAY_MS + local->day_ms;
    /* Daylight time is not always the earlier: in Dublin it is the winter's. */
    int64_t daylight_ms = resolve(zone, G_TIME_TYPE_DAYLIGHT, clock_ms);
    int64_t standard_ms = resolve(zone, G_TIME_TYPE_STANDARD, clock_ms);
    return MIN(daylight_ms, standard_ms);
}
