/* Durations, sizes and times. The input is a text, a zone and a span: what is read can be written and read
 * again, and what is added to a time moves it the right way. */
#include <inttypes.h>

#include "base/calendar.h"
#include "base/check.h"
#include "fuzz.h"

static void check_quantities(struct bytes text) {
    struct buffer written = {0};
    struct error error;
    int64_t duration_ms, again_ms, number;
    if (fuzz_checked(duration_parse(text, &duration_ms, &error), &error) == 0) {
        buffer_printf(&written, "%" PRId64 "ms", duration_ms);
        assert(duration_parse(buffer_bytes(&written), &again_ms, &error) == 0 && again_ms == duration_ms);
    }
    msgpack_object object = tree_of_text(text);
    if (fuzz_checked(check_size(&object, 1, INT64_C(1) << 40, &number, &error), &error) == 0)
        assert(number >= 1 && number <= INT64_C(1) << 40);
    if (fuzz_checked(check_integer(&object, -5, INT64_MAX, &number, &error), &error) == 0)
        assert(number >= -5);
    fuzz_checked(check_time(&object, &number, &error), &error);
    buffer_free(&written);
}

void fuzz_one(struct bytes input) {
    struct bytes text = fuzz_take_line(&input), zone = fuzz_take_line(&input);
    struct buffer written = {0};
    struct error error;
    int64_t time_ms, again_ms;
    check_quantities(text);
    if (fuzz_checked(calendar_parse(text, &time_ms, &error), &error)) return;
    if (fuzz_checked(calendar_format(time_ms, zone, &written, &error), &error) == 0)
        assert(calendar_parse(buffer_bytes(&written), &again_ms, &error) == 0 && again_ms == time_ms);
    buffer_free(&written);

    struct calendar_span span = {.days = (int16_t)fuzz_take_number(&input, 2)};
    span.months = (int64_t)fuzz_take_number(&input, 8);
    span.years = (int64_t)fuzz_take_number(&input, 8);
    if (fuzz_checked(calendar_add(time_ms, span, zone, &again_ms, &error), &error)) return;
    if (span.days >= 0 && span.months >= 0 && span.years >= 0) assert(again_ms >= time_ms);
}
