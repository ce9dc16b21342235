/* The input is cron fields, a zone and a time. The next tick is later, and there is none in between. */
#include "base/calendar.h"
#include "fuzz.h"

void fuzz_one(struct bytes input) {
    struct bytes fields = fuzz_take_line(&input), zone = fuzz_take_line(&input);
    int64_t after_ms = (int64_t)fuzz_take_number(&input, 6), next_ms, again_ms;
    struct error error;
    if (fuzz_checked(cron_next(fields, zone, after_ms, &next_ms, &error), &error)) return;
    assert(next_ms > after_ms && next_ms % 1000 == 0);
    const int64_t between_ms[] = {after_ms + (next_ms - after_ms) / 2, next_ms - 1};
    for (size_t i = 0; i < COUNT_OF(between_ms); i++)
        assert(cron_next(fields, zone, between_ms[i], &again_ms, &error) == 0 && again_ms == next_ms);
}
