#include "base/calendar.h"

#include <glib.h>
#include <math.h>

#include "base/quote.h"

#define MAX_DURATION_MS (10000 * 365.25 * 86400000)

static const struct {
    const char *name;
    double size_ms;
} units[] = {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}, {"w", 604800e3}};

static int round_up(double exact_ms, int64_t *duration_ms, struct error *error) {
    if (exact_ms > MAX_DURATION_MS)
        return error_set(error, STEMMA_BAD_VALUE, "a duration can be 10,000 years at most");
    /* Under half a microsecond is a float's noise: 1.1 * 1000 is a little over 1,100. */
    *duration_ms = exact_ms > 0 ? (int64_t)fmax(1, ceil(exact_ms - 0.0005)) : 0;
    return 0;
}

int duration_from_seconds(double seconds, int64_t *duration_ms, struct error *error) {
    if (isnan(seconds)) return error_set(error, STEMMA_BAD_VALUE, "a duration cannot be NaN");
    if (seconds < 0) return error_set(error, STEMMA_BAD_VALUE, "a duration cannot be negative: %g", seconds);
    return round_up(seconds * 1000, duration_ms, error);
}

/* Each takes its part off the front of the text. */

static bool take_number(const char **at, const char *end, double *number) {
    double scale = 1;
    bool fraction = false, digits = false;
    for (*number = 0; *at < end; ++*at) {
        if (**at == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!g_ascii_isdigit(**at)) break;
        digits = true;
        if (fraction && scale > 1e18) continue; /* Beyond a double's precision. */
        *number = *number * 10 + (**at - '0');
        if (fraction) scale *= 10;
    }
    *number /= scale;
    return digits;
}

static bool take_unit(const char **at, const char *end, double *size_ms) {
    struct bytes name = {*at, 0};
    for (; *at < end && g_ascii_isalpha(**at); ++*at) name.size++;
    while (*at < end && **at == ' ') ++*at;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        *size_ms = units[i].size_ms;
        if (bytes_equal(name, bytes_of(units[i].name))) return true;
    }
    return false;
}

int duration_parse(struct bytes text, int64_t *duration_ms, struct error *error) {
    const char *at = text.data, *end = text.data + text.size;
    double total_ms = 0, number, unit_ms;
    for (bool first = true; take_number(&at, end, &number); first = false) {
        if (first && at == end) return round_up(number * 1000, duration_ms, error);
        if (!take_unit(&at, end, &unit_ms)) break;
        total_ms += number * unit_ms;
        if (at == end) return round_up(total_ms, duration_ms, error);
    }
    return error_set(error, STEMMA_BAD_VALUE,
                     "%s is not a duration: give seconds, or text such as \"250ms\", \"15m\", "
                     "\"1h30m\" or \"3d\"",
                     quote_text(text).text);
}
