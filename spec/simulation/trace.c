#include "trace.h"

#include <msgpack.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "scheduler.h"

bool trace_wanted;
uint64_t trace_digest;

void trace_mix(uint64_t number) { trace_digest = hash_mix(trace_digest, number); }

static void print_line(const char *format, va_list arguments) {
    printf("%10.6f %c ", (double)sim_now_us() / SECOND, sim_host()->number ? '0' + sim_host()->number : '-');
    vprintf(format, arguments);
}

/* With the library's own memory, so that the run's addresses stay as they are. */
static void print_value(struct bytes packed) {
    msgpack_unpacked value;
    msgpack_unpacked_init(&value);
    putchar(' ');
    if (msgpack_unpack_next(&value, packed.data, packed.size, NULL) > 0)
        msgpack_object_print(stdout, value.data);
    msgpack_unpacked_destroy(&value);
}

void trace(struct bytes packed, const char *format, ...) {
    trace_mix(hash_bytes(packed));
    if (!trace_wanted) return;
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    if (packed.size) print_value(packed);
    putchar('\n');
}

void sim_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    _exit(EXIT_FAILURE);
}
