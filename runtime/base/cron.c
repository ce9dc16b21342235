#include "base/calendar.h"
#include "base/quote.h"
#include "base/zone.h"

enum field { MINUTE, HOUR, DAY, MONTH, WEEKDAY, FIELD_COUNT };

enum {
    TEXT_BYTES = 1024,
    SUNDAY = 7,             /* As GDate has it; cron also has 0. */
    SEARCH_DAYS = 41 * 366, /* The rarest date, 29 February on one weekday, can be 40 years off. */
};

static const char *const month_names[] = {"january",  "february", "march",  "april",     "may",
                                          "june",     "july",     "august", "september", "october",
                                          "november", "december", NULL};
static const char *const weekday_names[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                            "thursday", "friday", "saturday", NULL};

static const struct field_rule {
    const char *title;
    int least, most;
    const char *const *names; /* From `least` on. */
} rules[FIELD_COUNT] = {{"minute", 0, 59, NULL},
                        {"hour", 0, 23, NULL},
                        {"day of the month", 1, 31, NULL},
                        {"month", 1, 12, month_names},
                        {"day of the week", 0, SUNDAY, weekday_names}};

static const struct {
    const char *name, *fields;
} shorthands[] = {{"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"},
                  {"@weekly", "0 0 * * 0"}, {"@daily", "0 0 * * *"},    {"@midnight", "0 0 * * *"},
                  {"@hourly", "0 * * * *"}};

struct schedule {
    uint64_t values[FIELD_COUNT]; /* A bit for each. */
    bool either_day;              /* Neither day field begins with a star, so one of them is enough. */
};

/* Each takes its part off the front of terminated text. */

static bool take_char(const char **at, char wanted) {
    if (**at != wanted) return false;
    ++*at;
    return true;
}

static bool take_number(const char **at, int least, int most, int *number) {
    if (!g_ascii_isdigit(**at)) return false;
    for (*number = 0; g_ascii_isdigit(**at) && *number <= most; ++*at) *number = *number * 10 + (**at - '0');
    return *number >= least && *number <= most;
}

static bool take_value(const char **at, const struct field_rule *rule, int *value) {
    size_t size = 0;
    while (g_ascii_isalpha((*at)[size])) size++;
    for (int i = 0; size >= 3 && rule->names && rule->names[i]; i++) {
        if (g_ascii_strncasecmp(*at, rule->names[i], size) != 0) continue;
        *at += size;
        *value = rule->least + i;
        return true;
    }
    return take_number(at, rule->least, rule->most, value);
}

static bool take_range(const char **at, enum field field, uint64_t *values) {
    const struct field_rule *rule = &rules[field];
    int first = rule->least, last = rule->most, step = 1;
    if (!take_char(at, '*')) {
        if (!take_value(at, rule, &first)) return false;
        if (take_char(at, '-')) {
            if (!take_value(at, rule, &last)) return false;
            if (field == WEEKDAY && first > 0 && last == 0) last = SUNDAY; /* "fri-sun" */
        } else if (**at != '/') {
            last = first;
        }
    }
    if (take_char(at, '/') && !take_number(at, 1, rule->most + 1, &step)) return false;
    for (int value = first; value <= last; value += step) *values |= 1ULL << value;
    return first <= last;
}

static bool take_field(const char **at, enum field field, uint64_t *values) {
    do {
        if (!take_range(at, field, values)) return false;
    } while (take_char(at, ','));
    return **at == '\0' || g_ascii_isspace(**at);
}

static int parse_fields(const char *at, struct schedule *schedule, struct error *error) {
    *schedule = (struct schedule){.either_day = true};
    enum field field = MINUTE;
    for (; field < FIELD_COUNT && *at; field++) {
        const char *start = at;
        const struct field_rule *rule = &rules[field];
        if ((field == DAY || field == WEEKDAY) && *at == '*') schedule->either_day = false;
        if (!take_field(&at, field, &schedule->values[field]))
            return error_set(error, STEMMA_BAD_VALUE,
                             "bad %s %s: give *, values from %d to %d, rising ranges, lists or steps",
                             rule->title, quote_text((struct bytes){start, strcspn(start, " \t")}).text,
                             rule->least, rule->most);
        while (g_ascii_isspace(*at)) at++;
    }
    if (field < FIELD_COUNT || *at)
        return error_set(error, STEMMA_BAD_VALUE,
                         "it takes five fields: minute, hour, day of the month, month and day of the week");
    if (schedule->values[WEEKDAY] & 1) schedule->values[WEEKDAY] |= 1 << SUNDAY;
    return 0;
}

static int parse(struct bytes fields, struct schedule *schedule, struct error *error) {
    if (fields.size >= TEXT_BYTES || memchr(fields.data, '\0', fields.size))
        return error_set(error, STEMMA_BAD_VALUE, "it must be text of under %d bytes", TEXT_BYTES);
    char copy[TEXT_BYTES] = {0};
    memcpy(copy, fields.data, fields.size);
    const char *text = g_strstrip(copy);
    if (*text != '@') return parse_fields(text, schedule, error);
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (g_ascii_strcasecmp(text, shorthands[i].name) == 0)
            return parse_fields(shorthands[i].fields, schedule, error);
    return error_set(error, STEMMA_BAD_VALUE, "the names are @hourly, @daily, @weekly, @monthly and @yearly");
}

static bool has(const struct schedule *schedule, enum field field, unsigned value) {
    return schedule->values[field] >> value & 1;
}

static bool has_date(const struct schedule *schedule, const GDate *date) {
    if (!has(schedule, MONTH, g_date_get_month(date))) return false;
    bool day = has(schedule, DAY, g_date_get_day(date));
    bool weekday = has(schedule, WEEKDAY, g_date_get_weekday(date));
    return schedule->either_day ? day || weekday : day && weekday;
}

/* Walks local time, in which a repeated hour comes once, from `local`. */
static int search(const struct schedule *schedule, GTimeZone *zone, struct local_time local, int64_t after_ms,
                  int64_t *next_ms, struct error *error) {
    for (int day = 0; day < SEARCH_DAYS; day++, g_date_add_days(&local.date, 1), local.day_ms = 0) {
        if (!has_date(schedule, &local.date)) continue;
        for (int minute = local.day_ms / ZONE_MINUTE_MS; minute < 24 * 60; minute++) {
            if (!has(schedule, HOUR, minute / 60) || !has(schedule, MINUTE, minute % 60)) continue;
            local.day_ms = minute * ZONE_MINUTE_MS;
            *next_ms = zone_from_local(zone, &local);
            if (*next_ms > after_ms) return zone_check_range(*next_ms, error);
        }
    }
    return error_set(error, STEMMA_BAD_VALUE, "it never matches: those months have no such day");
}

int cron_next(struct bytes fields, struct bytes zone_name, int64_t after_ms, int64_t *next_ms,
              struct error *error) {
    struct schedule schedule = {0};
    struct local_time local;
    GTimeZone *zone;
    int rc = parse(fields, &schedule, error);
    if (!rc) rc = zone_find(zone_name, &zone, error);
    if (!rc) rc = zone_to_local(zone, after_ms, &local, error);
    if (!rc) rc = search(&schedule, zone, local, after_ms, next_ms, error);
    return rc ? error_prefix(error, "cron %s", quote_text(fields).text) : 0;
}
